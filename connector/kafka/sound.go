package kafka

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker hangs up on a client that speaks the wrong protocol, just as one does that is going down. The questions in
// this file tell the two apart. They send no credentials.

const soundingTimeout = 4 * time.Second

func (d *dialer) speaksTLS(address string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), soundingTimeout)
	defer cancel()
	conn, err := d.open(ctx, address, true)
	if err == nil {
		_ = conn.Close()
	}
	_, showsCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return err == nil || showsCertificate
}

// speaksPlainly uses no client: that would ask for the versions itself first, and a SASL listener answers only once.
func speaksPlainly(address string) bool {
	const correlationID = 1
	deadline := time.Now().Add(soundingTimeout)
	conn, err := (&net.Dialer{Deadline: deadline}).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline) // if it is closed, the write says so
	request := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), correlationID)
	if _, err := conn.Write(request); err != nil {
		return false
	}
	var answer struct{ Size, CorrelationID int32 }
	return binary.Read(conn, binary.BigEndian, &answer) == nil && answer.CorrelationID == correlationID
}

// mechanisms returns the ways to log in that the brokers offer, or nil if they want no login or do not say.
func (d *dialer) mechanisms(ctx context.Context, brokers []string) []string {
	response, err := d.ask(ctx, brokers, &kmsg.SASLHandshakeRequest{Mechanism: "NONE"})
	if answer, ok := response.(*kmsg.SASLHandshakeResponse); ok && err == nil && answer.ErrorCode == kerr.UnsupportedSaslMechanism.Code {
		return answer.SupportedMechanisms
	}
	return nil
}

// ask returns the first answer that one of the brokers gives to a client that has not logged in.
func (d *dialer) ask(ctx context.Context, brokers []string, request kmsg.Request) (response kmsg.Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, soundingTimeout)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ClientID(clientID), kgo.DisableClientMetrics(), kgo.WithContext(ctx),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return d.open(ctx, address, d.usesTLS) }))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, broker := range client.SeedBrokers() {
		if response, err = broker.Request(ctx, request); err == nil {
			break
		}
	}
	return response, err
}
