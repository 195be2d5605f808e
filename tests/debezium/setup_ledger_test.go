package debezium_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

var ledgerTables = []string{"accounts", "entries", "orders", "items"}

// ledgerInvariants is for an [auditor]. Money is in an account or has paid for an order, and accounts open with none.
const ledgerInvariants = `SELECT (SELECT max(changed) FROM accounts), concat_ws(', ',
	(SELECT 'the money does not sum to zero' WHERE (SELECT sum(balance) FROM accounts) + (SELECT coalesce(sum(total), 0) FROM orders) <> 0),
	(SELECT 'a balance differs from its entries' FROM accounts
		WHERE balance <> opening + (SELECT coalesce(sum(amount), 0) FROM entries WHERE account = accounts.id) LIMIT 1),
	(SELECT 'an order differs from its items' FROM orders
		FULL JOIN (SELECT order_id AS id, sum(price) FROM items GROUP BY 1) sums USING (id) WHERE total IS DISTINCT FROM sum LIMIT 1),
	(SELECT 'a contract is lost' FROM accounts WHERE contract IS DISTINCT FROM repeat(digest, 100) LIMIT 1))`

// A ledger is the bank of testdata/ledger.sql under steady traffic.
type ledger struct {
	source sourceServer
	// lastNumber gives keys, and numbers the transactions.
	lastNumber, commits atomic.Int64
	// Clerks share turn. Whoever has it alone has no transaction under way.
	turn      sync.RWMutex
	allowed   operations
	stopClerk []func()
}

func ledgerSchema(t *testing.T) string {
	schema, err := os.ReadFile("testdata/ledger.sql")
	harness.Must(t, err)
	return string(schema)
}

func newLedgerTarget(t *testing.T) *pgtest.Database {
	target := pgtest.NewDatabase(t)
	target.Exec(t, ledgerSchema(t))
	return target
}

// openLedger starts the clerks, whose transactions overlap.
func openLedger(t *testing.T, source sourceServer, clerks int) *ledger {
	t.Logf("-seed %d", *seed)
	l := &ledger{source: source}
	harness.Must(t, source.exec(ledgerSchema(t)))
	if source.postgres != nil {
		source.postgres.Exec(t, "ALTER TABLE accounts ALTER contract SET STORAGE EXTERNAL") // so that it is TOASTed
	}
	for number := range uint64(clerks) {
		c := &clerk{ledger: l, random: rand.New(rand.NewPCG(*seed, number))}
		for range 6 {
			c.accounts = append(c.accounts, c.openAccount())
		}
		harness.Must(t, c.work())
		l.stopClerk = append(l.stopClerk, repeat(t, c.work))
	}
	return l
}

func (l *ledger) close(t *testing.T) {
	// No table may end empty, and by then each has had changes since the last truncate.
	enough := l.commits.Load() + 20
	harness.Eventually(t, func() error {
		if l.commits.Load() < enough {
			return errors.New("the clerks have stopped")
		}
		return nil
	})
	for _, stop := range l.stopClerk {
		stop()
	}
}

// truncate empties the entries. MySQL commits around a truncate, so the opening balances are unknown meanwhile.
func (l *ledger) truncate(t *testing.T) {
	l.turn.Lock()
	defer l.turn.Unlock()
	harness.Must(t, l.source.exec(
		"BEGIN; UPDATE accounts SET opening = NULL; TRUNCATE entries; UPDATE accounts SET opening = balance; COMMIT"))
}

// operations says what clerks may do besides inserts and updates.
type operations int

const (
	everything operations = iota
	cascadingDeletes
	noCascades
)

func (l *ledger) allow(allowed operations) {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.allowed = allowed
}

// A clerk has accounts and orders of its own, so clerks never wait for each other.
type clerk struct {
	*ledger
	random     *rand.Rand
	accounts   []int64
	orders     []ledgerOrder
	statements []string
}

type ledgerOrder struct{ id, account, total int64 }

func (c *clerk) add(format string, args ...any) {
	c.statements = append(c.statements, fmt.Sprintf(format, args...))
}

// work commits a transaction of a few operations, and a transfer.
func (c *clerk) work() error {
	time.Sleep(time.Duration(c.random.IntN(250)) * time.Millisecond) // the pace
	c.turn.RLock()
	defer c.turn.RUnlock()
	for range c.random.IntN(3) {
		c.operate()
	}
	amount := c.random.Int64N(1000)
	c.book(c.anyAccount(), -amount)
	if c.source.postgres != nil {
		c.add("SELECT pg_sleep(random() / 100)") // so that others commit meanwhile
	}
	c.book(c.anyAccount(), amount)
	err := c.source.exec("BEGIN; " + strings.Join(c.statements, "; ") + "; COMMIT")
	c.statements = nil
	c.commits.Add(1)
	return err
}

func (c *clerk) operate() {
	switch draw := c.random.IntN(100); {
	case len(c.orders) < 5 || (draw < 45 && len(c.orders) < 15):
		c.placeOrder()
	case c.allowed == noCascades:
	case draw < 70:
		c.cancelOrder()
	case draw < 75:
		c.closeAccount()
	case c.allowed == cascadingDeletes:
	case draw < 85:
		c.renumberAccount()
	default:
		order, id := &c.orders[c.random.IntN(len(c.orders))], c.lastNumber.Add(1)
		c.add("UPDATE orders SET id = %d WHERE id = %d", id, order.id)
		order.id = id
	}
}

func (c *clerk) anyAccount() int64 { return c.accounts[c.random.IntN(len(c.accounts))] }

func (c *clerk) book(account, amount int64) {
	number := c.lastNumber.Add(1)
	c.add("UPDATE accounts SET balance = balance + %d, changed = %d WHERE id = %d", amount, number, account)
	c.add("INSERT INTO entries VALUES (%d, %d, %d)", number, account, amount)
}

func (c *clerk) openAccount() int64 {
	id := c.lastNumber.Add(1)
	c.add("INSERT INTO accounts VALUES (%d, 0, 0, 0, '%032[1]d', repeat('%032[1]d', 100))", id)
	return id
}

func (c *clerk) placeOrder() {
	order, count := ledgerOrder{id: c.lastNumber.Add(1), account: c.anyAccount()}, 1+c.random.IntN(4)
	if c.random.IntN(30) == 0 { // so that faults strike inside transactions
		count = 100
	}
	var items []string
	for line := range count {
		price := 1 + c.random.Int64N(100)
		items, order.total = append(items, fmt.Sprintf("(%d, %d, %d)", order.id, line, price)), order.total+price
	}
	c.add("INSERT INTO orders VALUES (%d, %d, %d)", order.id, order.account, order.total)
	c.add("INSERT INTO items VALUES %s", strings.Join(items, ", "))
	c.book(order.account, -order.total)
	c.orders = append(c.orders, order)
}

func (c *clerk) cancelOrder() {
	at := c.random.IntN(len(c.orders))
	c.add("DELETE FROM orders WHERE id = %d", c.orders[at].id)
	c.book(c.orders[at].account, c.orders[at].total)
	c.orders = slices.Delete(c.orders, at, at+1)
}

// closeAccount deletes one with its entries, orders and items. A new one gets its money.
func (c *clerk) closeAccount() {
	at := c.random.IntN(len(c.accounts))
	closed, heir := c.accounts[at], c.openAccount()
	c.add(`UPDATE accounts SET balance = (SELECT money FROM (SELECT sum(balance) AS money FROM accounts WHERE id = %[1]d) closed)
		+ (SELECT coalesce(sum(total), 0) FROM orders WHERE account = %[1]d) WHERE id = %[2]d`, closed, heir)
	c.add("UPDATE accounts SET opening = balance WHERE id = %d; DELETE FROM accounts WHERE id = %d", heir, closed)
	c.accounts[at], c.orders = heir, slices.DeleteFunc(c.orders, func(order ledgerOrder) bool { return order.account == closed })
}

func (c *clerk) renumberAccount() {
	account, id := &c.accounts[c.random.IntN(len(c.accounts))], c.lastNumber.Add(1)
	c.add("UPDATE accounts SET id = %d WHERE id = %d", id, *account)
	for i := range c.orders {
		if c.orders[i].account == *account {
			c.orders[i].account = id
		}
	}
	*account = id
}
