# make soak SCHEDULES=500 DURATION=1m
SCHEDULES ?= 20000
DURATION  ?= 15m

VERSION   ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

PEERS := integration/peers
BUILD := go build -o /dev/null ./...
TEST  := go test -race -count=1
# The packages whose tests start servers.
SERVER_FACING = $(shell go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | awk '/internal\/testing\/testbed/ { print $$1 }')
# Finds what "go install" has installed.
WITH_GOBIN = PATH="$$PATH:$(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)"
# Runs a command in every module, and fails at the end if it failed in any.
in_each_module = status=0; for module in $$(.ci/modules list); do (cd $$module && $(1)) || status=1; done; exit $$status

.PHONY: test test-valkey lint cross tidy pin installable chaos soak bench bench-features bench-pressure dist redis-server

# Every test that needs no container, on real servers.
test: redis-server
	@.ci/install postgresql
	$(call in_each_module,$(TEST) ./...)

test-valkey:
	@.ci/install valkey-server
	QUORUM_TEST_SERVER=valkey-server $(TEST) $(SERVER_FACING)

lint:
	@$(WITH_GOBIN) .ci/install golangci-lint
	$(call in_each_module,go vet -tags chaos ./... && $(WITH_GOBIN) golangci-lint run)

# Everything builds, here and for the other systems.
cross:
	$(call in_each_module,$(BUILD) && GOOS=darwin GOARCH=arm64 $(BUILD) && GOOS=windows GOARCH=amd64 $(BUILD))

tidy:
	.ci/modules tidy

# Users of the adapters and examples get the library as it is on main now.
# Run it, and commit, once a change that they need is on main.
pin:
	.ci/modules pin

# Each module, as it is on main, builds for a user who fetches it by git.
installable:
	.ci/modules try

# Faults on the containers of docker-compose.yml.
chaos: redis-server
	integration/chaos/compose.sh $(TEST) -tags chaos -v -run Container ./integration/chaos

# SCHEDULES simulated schedules, then DURATION of faults on real servers.
soak: redis-server
	QUORUM_SIM_SCHEDULES=$(SCHEDULES) go test -count=1 -timeout 0 -v -run '^TestSchedules$$' ./integration/simulation
	QUORUM_CHAOS_SOAK=$(DURATION) $(TEST) -timeout 0 -v -run '^TestSoak$$' ./integration/chaos

# This library beside its peers. BENCHFLAGS='-rows 64' picks workloads.
bench: redis-server
	cd $(PEERS) && go test -run '^$$' -bench Comparison -timeout 30m $(BENCHFLAGS)

# What the comparison leaves out, small and large.
bench-features: redis-server
	cd $(PEERS) && go test -run '^$$' -bench 'Waiting|Features|Cycles' -timeout 30m $(BENCHFLAGS)

# Many leases, and floods of callers. BENCHFLAGS='-scale 0.01' shrinks them.
bench-pressure: redis-server
	cd $(PEERS) && go test -run '^$$' -bench Pressure -benchtime 1x -timeout 30m $(BENCHFLAGS)

# An archive of the command-line tool for each platform.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=redlock-$(VERSION)-$$os-$$arch; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch \
			go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o dist/$$name/ ./cmd/redlock; \
		cp $(wildcard README.md LICENSE docs/cli.md) dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS

redis-server:
	@.ci/install redis-server
