package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

var remedies = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed:   "grant Describe and Read on the topic",
	kerr.GroupAuthorizationFailed:   "grant Read on the group",
	kerr.ClusterAuthorizationFailed: "grant Describe on the cluster",
	kerr.InvalidSessionTimeout: "set kafka.session_timeout between the broker's group.min.session.timeout.ms and " +
		"group.max.session.timeout.ms",
	kerr.InconsistentGroupProtocol: "another kind of consumer uses this group: stop it, or change kafka.group",
}

var loginFaults = map[*kerr.Error]*change.Fault{
	kerr.SaslAuthenticationFailed: change.Blocking("Kafka refuses the login", "check the credentials that go with kafka.mechanism"),
	kerr.UnsupportedSaslMechanism: change.Blocking("Kafka does not offer kafka.mechanism on this port", "choose one that it does"),
	kerr.IllegalSaslState: change.Blocking("Kafka takes no login on this port",
		"name a SASL listener in kafka.brokers, or remove kafka.mechanism and its credentials"),
}

// Classify marks the errors of Kafka that a retry will not fix as blocking.
func Classify(err error) error {
	if fault, ok := errors.AsType[*change.Fault](err); ok {
		return fault // ours, from dialing or logging in
	}
	code, _ := errors.AsType[*kerr.Error](err)
	if fault := loginFaults[code]; fault != nil {
		return fault
	}
	if remedies[code] != "" {
		return &change.Fault{Class: change.Blocked, Cause: "Kafka answers " + code.Message, Remedy: remedies[code]}
	}
	if _, ok := errors.AsType[*kgo.ErrDecompressTooLarge](err); ok {
		return &change.Fault{
			Class: change.Blocked, Cause: "a batch of records takes more than the limit of 1 GiB",
			Remedy: "leave the large column out at the source, and snapshot the table again",
		}
	}
	return err
}
