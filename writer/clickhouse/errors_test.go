package clickhouse

import (
	"errors"
	"strings"
	"testing"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

func TestOnlyUnlistedCodesAreRefusals(t *testing.T) {
	const badRegexp, secret = 427, "a row's value"
	for code, want := range map[int32]change.Class{badRegexp: change.Transient,
		tooManyParts: change.Transient, cannotParseText: change.BadRecord} {
		err := classify(&driver.Exception{Code: code, Message: secret}, withoutMessage)
		exception, ok := errors.AsType[*driver.Exception](err)
		if !ok || exception.Code != code || strings.Contains(err.Error()+exception.Error(), secret) {
			t.Errorf("code %d gives %q, and the exception %v", code, err, exception)
		}
		if change.ClassOf(err) != want || (change.ReasonOf(err) == change.Refused) != (code == badRegexp) {
			t.Errorf("code %d is %v, and its being a refusal is %v", code, change.ClassOf(err), change.ReasonOf(err) == change.Refused)
		}
	}
}
