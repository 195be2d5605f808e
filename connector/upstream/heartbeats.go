package upstream

import (
	"cmp"
	"context"
	"regexp"
	"time"

	"github.com/tailrace-cdc/tailrace/source/connect"
)

// heartbeatTopic matches Debezium's default, __debezium-heartbeat.PREFIX, and the usual choices of topic.heartbeat.prefix.
var heartbeatTopic = regexp.MustCompile(`(?i)^[^.]*heartbeat[^.]*\.(.+)$`)

// settingsTimeout is short, so that `status` does not wait for a Kafka Connect that is away.
const settingsTimeout = 2 * time.Second

// heartbeatTopics tells whose heartbeats a topic has, by its name.
type heartbeatTopics struct {
	// connector may be nil. topic and prefix are from its settings, once those have been read.
	connector     *connect.Connector
	topic, prefix string
}

// readSettings ignores a failure, since most heartbeat topics are found without the settings.
func (h *heartbeatTopics) readSettings(ctx context.Context) {
	if h.connector == nil || h.topic != "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, settingsTimeout)
	defer cancel()
	settings, err := h.connector.Settings(ctx)
	if err == nil {
		h.prefix = settings["topic.prefix"]
		h.topic = cmp.Or(settings["topic.heartbeat.name"], cmp.Or(settings["topic.heartbeat.prefix"], "__debezium-heartbeat")+"."+h.prefix)
	}
}

// connectorOf returns the topic.prefix of the connector whose heartbeats a topic has, or "" for any other topic.
func (h *heartbeatTopics) connectorOf(topic string) string {
	if topic == h.topic {
		return h.prefix
	}
	if match := heartbeatTopic.FindStringSubmatch(topic); match != nil {
		return match[1]
	}
	return ""
}
