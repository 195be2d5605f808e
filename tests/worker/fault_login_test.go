package worker_test

import (
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestPassword(t *testing.T) {
	t.Parallel()
	const right, wrong = private + " right/@#", private + "wrong"
	s := newSceneOn(t, newGuardedTarget(t, right))
	i := s.items("items", 1)
	i.insert(0, 0, 5)

	address := parseURL(t, s.target.address())
	address.User = url.UserPassword("app", wrong)
	s.config["target.url"] = strconv.Quote(address.String())
	s.config["log.level"] = "debug"
	holds(t, finalError(t, s.drain(exitBlocked)), "password")

	file := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte(wrong+"\n"), 0o600))
	s.config["target.password"] = strconv.Quote("${file:" + file + "}")
	w := s.run()
	w.WaitLog(t, "password")
	must(t, os.WriteFile(file, []byte(right+"\n"), 0o600))
	s.catchUp()
	i.check()
}

func TestPasswordInTheURL(t *testing.T) {
	t.Parallel()
	const password = private + " é/@#?&%+:"
	s := newSceneOn(t, newGuardedTarget(t, password))
	address := parseURL(t, s.target.address())
	address.User = url.UserPassword("app", password)
	s.config["target.url"] = strconv.Quote(address.String())
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	i.check()
}

func TestMalformedURL(t *testing.T) {
	s := newScene(t)
	address := parseURL(t, s.target.address())
	address.User, address.RawQuery = url.UserPassword("app", private), "sslmode=sometimes"
	s.config["target.url"] = strconv.Quote(address.String())
	holds(t, s.drain(exitUsage), "target.url")
}
