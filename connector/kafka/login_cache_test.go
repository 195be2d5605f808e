package kafka

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestCredentialCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var issued int
		var outage error
		l := &credentialCache[int]{fetch: func(context.Context) (int, time.Time, error) {
			if outage != nil {
				return 0, time.Time{}, outage
			}
			issued++
			return issued, time.Now().Add(time.Hour), nil
		}}
		after := func(wait time.Duration, want int, wantErr error) {
			t.Helper()
			time.Sleep(wait)
			if got, err := l.get(t.Context()); got != want || !errors.Is(err, wantErr) {
				t.Errorf("got %d and %v, want %d and %v", got, err, want, wantErr)
			}
		}
		after(0, 1, nil)
		after(44*time.Minute, 1, nil)
		after(2*time.Minute, 2, nil)
		l.forget()
		after(0, 3, nil)
		outage = io.EOF
		after(59*time.Minute, 3, nil)
		after(2*time.Minute, 0, io.EOF)
		outage = nil
		after(0, 4, nil)
	})
}
