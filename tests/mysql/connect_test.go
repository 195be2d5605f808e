package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/mysql"
	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
)

func TestBadURLIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, address := range []string{
		"mysql://u:hunter2@/shop", "mysql://u:hunter2@127.0.0.1:99999/shop", "mysql://u:hunter2%@127.0.0.1/shop",
		"mysql://u:hunter2@tcp(127.0.0.1:3306)/shop", "mysql://u@127.0.0.1/shop?password=hunter2", "mysql://u@127.0.0.1/shop?sslmode=hunter2",
		"mysql://u@127.0.0.1/shop?allowAllFiles=true", "mysql://u@127.0.0.1/shop?sslmode=prefer&multiStatements=true",
	} {
		_, err := mysql.New(source.Options{URL: address})
		if err == nil || !strings.Contains(err.Error(), "source.url") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestAbsentServerIsTransient(t *testing.T) {
	port, err := subprocess.FreePort()
	harness.Must(t, err)
	err = connect(t, source.Options{URL: fmt.Sprintf("mysql://u:hunter2@127.0.0.1:%d/shop", port)})
	if err == nil || change.ClassOf(err) != change.Transient || !strings.HasPrefix(err.Error(), "source.url") {
		t.Errorf("got %v", err)
	}
}

func connect(t *testing.T, options source.Options) error {
	_, err := open(t, options).Server(t.Context())
	return err
}

func (f *fixture) testLogins(t *testing.T) {
	f.exec(t, "CREATE TABLE open (a int); CREATE TABLE closed (a int); CREATE TABLE partly (a int, b int)")
	address := f.CreateUser(t, "narrow", "SELECT ON shop.open")
	f.exec(t, "GRANT SELECT (a) ON partly TO narrow@'127.0.0.1'")
	wantBlock(t, connect(t, source.Options{URL: address + "s"}), "database in source.url")

	password := "wrong"
	database := open(t, source.Options{
		URL:      strings.ReplaceAll(address, "narrow", "overridden"),
		Username: func() (string, error) { return "narrow", nil }, Password: func() (string, error) { return password, nil },
	})
	_, err := database.Server(t.Context())
	wantBlock(t, err, "refuses the login", "source.password")
	password = "narrow"
	server, err := database.Server(t.Context())
	want := source.Server{Kind: source.MySQL, Version: server.Version, Host: "127.0.0.1", Port: f.Port, Database: "shop", User: "narrow"}
	if f.IsMariaDB {
		want.Kind = source.MariaDB
	}
	if err != nil || server != want || !strings.HasPrefix(f.Text(t, "SELECT version()"), server.Version) || server.Version == "" {
		t.Errorf("with the new password: %+v, %v", server, err)
	}
	for _, name := range []string{"closed", "partly"} {
		_, err := database.Describe(t.Context(), inShop(name))
		wantBlock(t, err, "GRANT SELECT ON `shop`.`"+name+"`")
	}
	f.exec(t, "ALTER USER narrow@'127.0.0.1' ACCOUNT LOCK")
	wantBlock(t, connect(t, source.Options{URL: address}), "ACCOUNT UNLOCK")
}

func (f *fixture) testTLS(t *testing.T) {
	secure, mutual := f.CreateUser(t, "secure", "SELECT ON shop.*"), f.CreateUser(t, "mutual", "SELECT ON shop.*")
	f.exec(t, "ALTER USER secure@'127.0.0.1' REQUIRE SSL; ALTER USER mutual@'127.0.0.1' REQUIRE X509")
	own, stranger := f.identity, harness.NewIdentity(t)
	for _, c := range []struct {
		address string
		files   tlsfiles.Files
		block   string
	}{
		{address: secure},
		{address: secure + "?sslmode=require"},
		{address: secure + "?sslmode=disable", block: "source.tls"},
		{address: secure + "?sslmode=verify-full", block: "source.tls.ca_file"},
		{address: secure, files: tlsfiles.Files{CAFile: own.CertFile}},
		{address: secure, files: tlsfiles.Files{CAFile: stranger.CertFile}, block: "source.tls.ca_file"},
		{address: strings.Replace(secure, "127.0.0.1", "localhost", 1), files: tlsfiles.Files{CAFile: own.CertFile}, block: "by a name"},
		{address: mutual, files: tlsfiles.Files{CAFile: own.CertFile}, block: "source.tls"},
		{address: mutual, files: tlsfiles.Files{CAFile: own.CertFile, CertFile: own.CertFile, KeyFile: own.KeyFile}},
	} {
		err := connect(t, source.Options{URL: c.address, TLS: tlsfiles.Source(c.files)})
		if c.block != "" {
			wantBlock(t, err, c.block)
		} else if err != nil {
			t.Errorf("%s with %v: %v", c.address, c.files, err)
		}
	}
}
