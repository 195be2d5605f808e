VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BUILDFLAGS ?= -trimpath
BUILD := CGO_ENABLED=0 go build $(BUILDFLAGS) -ldflags "-s -w -X main.version=$(VERSION)"

# `make test` runs every suite on POSTGRES, those that speak SQL once more on OLD_POSTGRES,
# and the shared tests of tests/worker on ClickHouse.
POSTGRES ?= $(or $(TAILRACE_TEST_POSTGRES_VERSION),18)
OLD_POSTGRES ?= 15
SQL_SUITES := ./writer/postgres/... ./tests/worker/...
JAVA_SUITES := ./tests/debezium/... ./tests/chaos/... ./tests/leaks/... ./tests/secure/...

# One package at a time, since each starts servers. No cached results, since go cannot see that a suite runs the binary.
TEST := go test -p 1 -count 1 -timeout 30m $(TESTFLAGS)

CACHE := $(abspath $(or $(TAILRACE_CACHE),$(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/tailrace))
LINTER := $(CACHE)/golangci-lint-2.12.2/bin/golangci-lint
ACTIONLINT := $(CACHE)/actionlint-1.7.12/bin/actionlint
HELM := $(CACHE)/dist-helm-4.2.0/bin/helm

.PHONY: build dist demo test test-quick chaos rollout lint bench bench-memory leaks

build:
	$(BUILD) -o bin/tailrace ./cmd/tailrace

dist: $(HELM)
	VERSION='$(VERSION)' BUILD='$(BUILD)' HELM='$(HELM)' deploy/dist.sh $(PLATFORMS)

demo:
	go run ./cmd/demo

test:
	TAILRACE_TEST_POSTGRES_VERSION=$(POSTGRES) $(TEST) ./...
	TAILRACE_TEST_POSTGRES_VERSION=$(OLD_POSTGRES) $(TEST) -skip '^TestClickHouse' $(SQL_SUITES)
	TAILRACE_TEST_TARGET=clickhouse $(TEST) -skip '^Test(Postgres|ClickHouse)' ./tests/worker/...

test-quick:
	$(TEST) $(filter-out $(shell go list $(JAVA_SUITES)),$(shell go list ./...))

# SEED=0 picks one, and prints it.
SEED ?= 0
FAULTS ?= 500
chaos:
	go test -count 1 -timeout 0 -v $(TESTFLAGS) ./tests/chaos -seed $(SEED) -faults $(FAULTS) -lock 5m -session 0

# One target at a time, since this is a measurement.
rollout:
	go test -count 1 -timeout 0 -v ./tests/chaos -run Rollout -parallel 1 -seed $(SEED) -rollouts 5 -rate 2500 -stall 5s

# The linter's cache holds absolute paths, so one that checkouts share reports findings in the wrong checkout's files.
lint: $(LINTER) $(ACTIONLINT)
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/lint-cache $(LINTER) run
	$(ACTIONLINT) .github/workflows/*.yaml

bench:
	go run ./tests/bench -chart docs/throughput.svg

leaks:
	go test ./tests/leaks -run '^$$' -bench . -benchtime 3600x -timeout 2h

bench-memory:
	go run ./tests/bench -parts memory

# $(call fetch,conda-forge's package,Go's package) installs the version that ends the folder's name.
# conda-forge's build takes seconds to fetch; compiling it takes minutes.
tool_home = $(@D:/bin=)
tool_version = $(lastword $(subst -, ,$(tool_home)))
ifneq ($(shell command -v micromamba),)
fetch = micromamba create --yes --quiet --root-prefix $(CACHE)/micromamba --prefix $(tool_home) \
	--override-channels --channel conda-forge $(1)=$(tool_version)
else
fetch = GOBIN=$(@D) go install $(2)@v$(tool_version)
endif

$(LINTER):
	$(call fetch,golangci-lint,github.com/golangci/golangci-lint/v2/cmd/golangci-lint)

$(ACTIONLINT):
	$(call fetch,actionlint,github.com/rhysd/actionlint/cmd/actionlint)

$(HELM):
	$(call fetch,kubernetes-helm,helm.sh/helm/v4/cmd/helm)
