package preflight

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

// tokenLifetime is how long the token of a worker that is not in the group is kept.
const tokenLifetime = time.Hour

// GroupGuard finds members of the consumer group that write to another target. They would take some of the partitions, so that
// each target got only a part of the rows.
//
// A worker stores a random token in its target, and then shows it in the group. That does not depend on how the target's URL is
// spelt, and tells a copy of a database from its original. A member without a token, as of an earlier release, is not suspected.
// A guard is not safe for concurrent use.
type GroupGuard struct {
	clients *clients.Clients
	// Token is empty until [GroupGuard.Register] has stored one.
	Token string
	// Conflict is nil unless there is such a member. It keeps its value while Kafka or the target cannot tell.
	Conflict error

	group  kafka.Group
	stored []notes.Note[struct{}]
	// siblings are the members' tokens that have been found in the target. They are remembered, since a restore can remove them.
	siblings []string
}

// NewGroupGuard returns a guard that has not looked yet.
func NewGroupGuard(c *clients.Clients) *GroupGuard { return &GroupGuard{clients: c} }

// Look updates Conflict. It writes nothing.
func (g *GroupGuard) Look(ctx context.Context) (err error) {
	// In this order, every token in the group was stored before the notes are read.
	g.group, err = g.clients.Kafka.DescribeGroup(ctx)
	if err != nil {
		return err
	}
	g.stored, err = notes.WorkerTokens.List(ctx, g.clients.Notes, writer.NoteFilter{})
	if err != nil || g.group.Rebalancing {
		return err
	}
	settings := g.clients.Config.Kafka
	var siblings []string
	g.Conflict = nil
	for _, member := range g.group.Members {
		switch {
		case member.Token == "" || member.Token == g.Token:
		case g.isStored(member.Token) || slices.Contains(g.siblings, member.Token):
			siblings = append(siblings, member.Token)
		case slices.ContainsFunc(member.Topics, settings.Wants):
			g.Conflict = change.Blocking(
				fmt.Sprintf("a worker at %s uses the group %q for another target, so each target would get only a part of the rows",
					strings.TrimPrefix(member.Host, "/"), settings.Group),
				"give each target its own kafka.group  or stop that worker; one that was killed leaves after its kafka.session_timeout")
		}
	}
	g.siblings = siblings
	return nil
}

func (g *GroupGuard) isStored(token string) bool {
	return slices.ContainsFunc(g.stored, func(note notes.Note[struct{}]) bool { return note.Name == token })
}

// Register stores the worker's token unless the last look has found it, and removes those of workers that are long gone.
// Call it after a look that has succeeded.
func (g *GroupGuard) Register(ctx context.Context) error {
	if g.isStored(g.Token) {
		return nil
	}
	token := g.Token
	if token == "" {
		token = rand.Text()
	}
	if err := notes.WorkerTokens.Put(ctx, g.clients.Notes, notes.Note[struct{}]{Name: token}); err != nil {
		return err
	}
	g.Token = token
	var gone []string
	for _, note := range g.stored {
		if !g.group.Rebalancing && !slices.Contains(g.siblings, note.Name) && time.Since(note.StoredAt) > tokenLifetime {
			gone = append(gone, note.Name)
		}
	}
	return notes.WorkerTokens.Remove(ctx, g.clients.Notes, "", gone...)
}

// CheckGroup blocks if a worker in the group writes to another target. The other checks report a server that cannot be asked.
func (p *Checker) CheckGroup(ctx context.Context) error {
	guard := NewGroupGuard(p.Clients)
	_ = guard.Look(ctx)
	return guard.Conflict
}
