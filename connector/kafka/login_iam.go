package kafka

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

func newIAMLogin() login {
	keys := &credentialCache[aws.Auth]{fetch: fetchAWSKeys}
	return login{
		mechanism: iamMechanism{aws.ManagedStreamingIAM(keys.get)}, forget: keys.forget,
		refused: change.Blocking("Kafka refuses the AWS identity",
			"allow it kafka-cluster:Connect on the cluster, and check its keys, the region and this machine's clock"),
	}
}

// iamMechanism gives a remedy to the one error that signing has.
type iamMechanism struct{ sasl.Mechanism }

func (m iamMechanism) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	session, message, err := m.Mechanism.Authenticate(ctx, address)
	if err != nil && strings.HasPrefix(err.Error(), "cannot determine the region") {
		err = change.Blocking("the name of the broker "+address+" does not tell its AWS region", "set the environment variable AWS_REGION")
	}
	return session, message, err
}

// fetchAWSKeys walks the whole chain each time. Keys without an expiry are not kept, so their file can be replaced.
func fetchAWSKeys(ctx context.Context) (aws.Auth, time.Time, error) {
	chain, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithLogger(logging.Nop{}))
	if err != nil {
		return aws.Auth{}, time.Time{},
			change.Blocking("the AWS settings are not usable: "+err.Error(), "correct the AWS_ variables, or the profile that they name")
	}
	keys, err := chain.Credentials.Retrieve(ctx)
	if err != nil {
		return aws.Auth{}, time.Time{}, explainAWS(err)
	}
	if !keys.CanExpire {
		keys.Expires = time.Now()
	}
	auth := aws.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: clientID}
	return auth, keys.Expires, nil
}

// explainAWS does not quote the error, which can hold all that a credential process has printed.
func explainAWS(err error) error {
	const remedy = "give the pod or the machine a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	if call, ok := errors.AsType[*smithy.OperationError](err); ok && call.ServiceID == "ec2imds" {
		return change.Blocking("no AWS credentials are found, not in the instance's metadata either", remedy) // the chain's last link
	}
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && isTransientStatus(answer.HTTPStatusCode()) {
		return issuerError(fmt.Sprintf("AWS answers a request for credentials with status %d", answer.HTTPStatusCode()))
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return change.Blocking(fmt.Sprintf("AWS refuses to give credentials (%.60s)", refusal.ErrorCode()),
			"check the role, and that its trust policy admits this pod or user")
	}
	if _, unsent := errors.AsType[*smithyhttp.RequestSendError](err); unsent || errors.Is(err, context.DeadlineExceeded) {
		return issuerError("AWS does not answer a request for credentials")
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return change.Blocking("no AWS credentials are found: "+file.Error(), remedy)
	}
	return change.Blocking("no AWS credentials are found", remedy)
}
