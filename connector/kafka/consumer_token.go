package kafka

import (
	"bytes"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// tokenMarker cannot be in a topic's name, which is the only text that precedes it.
const tokenMarker = "tailrace-token="

// tokenBalancer is the client's usual balancer, with a token after its own data in the subscription. Workers of an earlier
// release do not read that far, so they can share the group.
type tokenBalancer struct {
	kgo.GroupBalancer
	token atomic.Pointer[string]
}

func (b *tokenBalancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	encoded, token := b.GroupBalancer.JoinGroupMetadata(topics, owned, generation), b.token.Load()
	var subscription kmsg.ConsumerMemberMetadata
	if token == nil || subscription.ReadFrom(encoded) != nil {
		return encoded
	}
	subscription.UserData = append(bytes.Clone(subscription.UserData), tokenMarker+*token...)
	return subscription.AppendTo(nil)
}

func tokenIn(userData []byte) string {
	_, token, _ := bytes.Cut(userData, []byte(tokenMarker))
	return string(token)
}

// Announce shows a token to all who describe the group. Only the first call counts. It causes a rebalance if the consumer has
// joined already.
func (c *Consumer) Announce(token string) {
	if c.balancer.token.CompareAndSwap(nil, &token) && len(c.client.GetConsumeTopics()) > 0 {
		c.client.ForceRebalance()
	}
}
