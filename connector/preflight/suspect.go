package preflight

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// MarkSuspect stores suspect marks, and logs the new ones.
func (p *Checker) MarkSuspect(ctx context.Context, topic string, since time.Time, suspicions ...change.Suspicion) error {
	raised, err := p.Clients.Notes.Mark(ctx, topic, since, suspicions...)
	for _, suspicion := range raised {
		attributes := []any{"topic", topic}
		if suspicion.Column != "" {
			attributes = append(attributes, "column", suspicion.Column)
		}
		p.Log.Warn("table suspect", append(attributes, "cause", suspicion.Cause, "remedy", WithDismiss(suspicion.Remedy, topic))...)
	}
	return err
}

// WithDismiss adds to a suspect mark's remedy the command that clears it.
func WithDismiss(remedy, topic string) string {
	return remedy + "  or, if the rows are right as they are: `tailrace dismiss " + topic + "`"
}

// readMarks gives each topic its current suspect marks, and adds them to its findings.
func (s *Inspection) readMarks(ctx context.Context) error {
	all, err := s.clients.Notes.AllMarks(ctx, "")
	if reportedElsewhere(err) {
		return nil
	}
	if err == nil && s.all != nil {
		s.Deleted = DeletedTopics(s.clients.Config.Kafka, s.all, s.Stored, all)
	}
	for name, t := range s.Topics {
		t.Marks = notes.Standing(all[name])
		for _, mark := range t.Marks {
			finding := mark.Finding()
			finding.Remedy = WithDismiss(finding.Remedy, name)
			t.Findings = t.Findings.With(finding)
		}
	}
	return err
}

// DescribeMarks returns a topic's current suspect marks as `status` shows them.
func DescribeMarks(topic string, marks []notes.Mark) (described []report.Problem) {
	for _, mark := range notes.Standing(marks) {
		cause := (&change.Fault{Column: mark.Column, Cause: mark.Cause}).Error()
		described = append(described, report.Problem{Cause: cause, Remedy: WithDismiss(mark.Remedy, topic)})
	}
	return described
}
