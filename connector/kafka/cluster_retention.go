package kafka

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const policyKey, retentionKey = "cleanup.policy", "retention.ms"

// Retentions returns for how long each topic keeps a record, or 0 if age alone deletes none. A topic that Kafka does not
// describe is left out, and gives an error beside the others' answers. kadm would drop those answers if one
// topic were not authorized.
func (c *Cluster) Retentions(ctx context.Context, topics []string) (map[string]time.Duration, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policyKey, retentionKey},
		})
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, err
	}
	retentions := map[string]time.Duration{}
	for _, topic := range response.Resources {
		refusal := kerr.ErrorForCode(topic.ErrorCode)
		err = cmp.Or(err, refusal)
		if refusal == nil {
			retentions[topic.ResourceName] = retentionOf(topic.Configs)
		}
	}
	return retentions, err
}

func retentionOf(configs []kmsg.DescribeConfigsResponseResourceConfig) time.Duration {
	values := map[string]string{}
	for _, config := range configs {
		if config.Value != nil {
			values[config.Name] = *config.Value
		}
	}
	// Both -1 and the largest number are used to say "for ever".
	millis, err := strconv.ParseInt(values[retentionKey], 10, 64)
	if err != nil || millis < 0 || millis > math.MaxInt64/int64(time.Millisecond) || !strings.Contains(values[policyKey], "delete") {
		return 0
	}
	return time.Duration(millis) * time.Millisecond
}
