package intake

import (
	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/decode"
)

// Purpose is why a topic is read, other than to write it.
type Purpose uint8

// The purposes. A decoder for any of them stores nothing.
const (
	// ToCheck blocks on the records that would block a worker.
	ToCheck Purpose = iota
	// ToCompare also reads old records, which may have columns that the table has since lost.
	ToCompare
	// ToPrune is like ToCompare, and finds the evidence of wrong rows that a worker would find.
	ToPrune
)

// NewDecoder returns a decoder with a topic's settings.
func NewDecoder(c *clients.Clients, topic string, purpose Purpose) *decode.Decoder {
	options := decoderOptions(c, topic, false)
	options.InferTypes = options.InferTypes || purpose != ToCheck
	options.FindsSuspicions, options.ReadsSourceEvents = purpose == ToPrune, true
	return decode.New(options)
}

// NewWorkerDecoder returns a decoder whose changes will be written. It stores what it learns of the topic.
func NewWorkerDecoder(c *clients.Clients, topic string, warn func(column, message string)) *decode.Decoder {
	options := decoderOptions(c, topic, true)
	options.Warn = warn
	return decode.New(options)
}

func decoderOptions(c *clients.Clients, topic string, applies bool) decode.Options {
	options := c.Config.TableFor(topic).DecoderOptions()
	options.Registry, options.Applies = c.Registry, applies
	options.Memory = topicMemory{clients: c, topic: topic, applies: applies}
	return options
}
