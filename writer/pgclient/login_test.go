package pgclient

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// A parameter that lands in the database's name would leave the server's certificate unverified, and say nothing.
func TestAddedParameterCountsInEveryFormOfURL(t *testing.T) {
	for _, address := range []string{
		"postgres://db/replica",
		"postgres://db/replica?",
		"postgres://db/replica?application_name=a",
		"postgres://db/replica?application_name=a&",
		"postgres://db/replica?application_name=a@b",
		"postgres://app:why?not@db/replica",
		"postgres://app:why?not@db/replica?application_name=a",
	} {
		config, err := pgconn.ParseConfig(withParameter(address, "sslmode", "verify-full"))
		if err != nil {
			t.Fatalf("%s: %v", address, err)
		}
		for _, attempt := range attempts(config) {
			if attempt == nil || attempt.InsecureSkipVerify {
				t.Errorf("%s: the server is not verified", address)
			}
		}
	}
}
