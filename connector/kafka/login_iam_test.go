package kafka

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

func TestFailuresOfTheAWSChain(t *testing.T) {
	answer := func(status int, code string) error {
		return &smithy.OperationError{ServiceID: "STS", Err: &smithyhttp.ResponseError{
			Response: &smithyhttp.Response{Response: &http.Response{StatusCode: status}},
			Err:      &smithy.GenericAPIError{Code: code, Message: "s3cret"},
		}}
	}
	unsent := &smithyhttp.RequestSendError{Err: io.EOF}
	for _, c := range []struct {
		err   error
		class change.Class
		cause string
	}{
		{answer(http.StatusForbidden, "AccessDenied"), change.Blocked, "AWS refuses to give credentials (AccessDenied)"},
		{answer(http.StatusServiceUnavailable, "ServiceUnavailable"), change.Transient, "status 503"},
		{&smithy.OperationError{ServiceID: "STS", Err: unsent}, change.Transient, "AWS does not answer"},
		{&smithy.OperationError{ServiceID: "ec2imds", Err: unsent}, change.Blocked, "no AWS credentials are found"},
		{errors.New("parse failed of process output: s3cret"), change.Blocked, "no AWS credentials are found"},
	} {
		got := explainAWS(c.err)
		if change.ClassOf(got) != c.class || !strings.Contains(got.Error(), c.cause) || strings.Contains(got.Error(), "s3cret") {
			t.Errorf("%v becomes %s: %v", c.err, change.ClassOf(got), got)
		}
	}
}
