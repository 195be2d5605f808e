package decoding

import (
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// The record may have had to wait for other topics' jobs, however long those take.
func TestValueThatDoesNotFitAsksForOneNewBinding(t *testing.T) {
	now, record := time.Now(), preflight.SeenAt{Offset: 7}
	job, misfit := &Job{Input: Input{Now: now}}, &change.Fault{Class: change.BadRecord}
	binding := &Binding{BoundAt: now.Add(-time.Minute), BoundFor: preflight.SeenAt{Offset: 1}}
	if _, rebinds := job.rebindOrRefuse(binding, record, misfit).(NeedsBinding); !rebinds {
		t.Error("the record is refused by an earlier record's old binding")
	}
	binding.BoundFor = record
	if stop := job.rebindOrRefuse(binding, record, misfit); stop != (Refused{misfit}) {
		t.Errorf("under its own binding the record stops with %+v", stop)
	}
}
