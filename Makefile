# Programs that scripts/install puts in .tools come before the system's.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

TESTFLAGS ?=
ROWS ?= 1000000
FUZZTIME ?= 20s
SEED ?= 1
SOAKTIME ?= 30m

.PHONY: build dist test race lint docs bench fuzz chaos soak

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o penstock ./cmd/penstock

dist:
	@sh scripts/install dist
	sh scripts/dist

# Many tests wait for a lease or a schedule, so more run at once than there are cores.
PARALLEL ?= -parallel=$(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 2)))

# The longest package starts first, so that the others run beside it.
test:
	@sh scripts/install postgres mariadb mysql duckdb s3 kcat vault clients chromium dist
	go test -timeout=30m $(PARALLEL) $(TESTFLAGS) ./test ./...

# The detector is slow, so it gets the code and the tests in which much happens at once.
RACE_PACKAGES = $(addprefix ./internal/,ordered engine supervisor server store format/csv format/json format/parquet $(addprefix connectors/,file rest s3 kafka singer bigquery))
RACE_TESTS = Kill|LiveWrites|Cluster|Topolog|AtOnce|Parent|Child|Follow|Approv

race:
	@sh scripts/install race postgres mariadb mysql duckdb s3
	CGO_ENABLED=1 go test -race -count=1 $(RACE_PACKAGES)
	CGO_ENABLED=1 go test -race -count=1 $(PARALLEL) -run '$(RACE_TESTS)' ./test

lint:
	@sh scripts/install golangci-lint
	go vet ./...
	PATH="$$PATH" golangci-lint run ./...

docs:
	go run ./internal/manual

bench: build
	@sh scripts/install postgres mariadb duckdb s3 kcat
	go run ./bench -penstock ./penstock -rows $(ROWS) $(BENCH)

chaos:
	@sh scripts/install postgres mariadb mysql duckdb s3
	go test -v -count=1 -timeout=0 -parallel=3 ./chaos -whole -seed $(SEED)

soak:
	@sh scripts/install postgres mariadb duckdb s3
	go test -v -count=1 -timeout=0 -parallel=3 -run Soak ./chaos -soak $(SOAKTIME)

fuzz:
	@set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$package; \
		done; \
	done
