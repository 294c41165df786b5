# Every target sets up what it needs. Tools and compiled dependencies go to CACHE, outside the checkout.
CACHE := $(or $(MORTISE_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mortise)
export MORTISE := $(CURDIR)/target/release/mortise

# One profile for everything, so that the dependencies compile once.
CARGO_FLAGS := --release --locked $(if $(FEATURES),--features $(FEATURES))
# Only Mortise's own crate is rebuilt for `make unit`: lightly optimised, incrementally, and with its run-time checks on.
UNIT_FLAGS := $(addprefix --config profile.release.package.mortise.,opt-level=1 incremental=true codegen-units=256 \
	debug-assertions=true overflow-checks=true)
SDK_CHECKS := $(wildcard guest-sdk/*/check)

.PHONY: build optimised dist dist-test demo unit test test-host test-sdks test-docs cluster-test cdc-test flink-test kerberos-test lint chaos simulation fuzz kafka bench $(SDK_CHECKS)
.NOTPARALLEL:

# For example: make build FEATURES=kerberos
build:
	@scripts/setup host $(FEATURES)
	scripts/cargo build $(CARGO_FLAGS)
	@mkdir -p target/release
	install "$(CACHE)/target/release/mortise" "$(MORTISE)"

# For releases and benchmarks. It takes several times as long, so tests use `build`.
optimised:
	@scripts/setup host wasm java portable
	scripts/optimise

dist: optimised
	packaging/pack target/optimised/mortise

# Of what `make dist` wrote. For example: make dist-test WAYS="crate git". See packaging/try.
dist-test:
	packaging/try $(or $(WAYS),archive pip uv)

demo: build
	@scripts/setup wasm
	"$(MORTISE)" run plugins/order-timeout

# For example: make unit ONLY=time::valve. The tests of shadows are left out, since they build plugins.
unit:
	@scripts/setup host
	scripts/cargo test $(CARGO_FLAGS) $(UNIT_FLAGS) --lib -- --skip deploy::compare::tests $(ONLY)

test: unit test-host test-sdks test-docs

test-host: build
	@scripts/setup wasm languages servers
	scripts/cargo test $(CARGO_FLAGS) --no-fail-fast -- $(ONLY)

# For example: make test-docs ONLY=docs/tutorial.md. See tests/docs/README.md. `demo` is the README's first command.
test-docs: demo
	@scripts/setup wasm docs
	python3 -m unittest discover --start-directory tests/docs
	PYTHONPATH=tests/docs python3 -m checker $(ONLY)

test-sdks: $(SDK_CHECKS)

$(SDK_CHECKS): build
	@scripts/setup wasm languages
	$@

lint:
	@scripts/setup host wasm java lint
	cargo fmt --all --check
	scripts/cargo clippy $(CARGO_FLAGS) --features fuzz --all-targets -- -D warnings
	scripts/lint

chaos: build
	@scripts/setup wasm java
	scripts/cargo test $(CARGO_FLAGS) --test e2e -- kafka::chaos kafka::swaps kafka::limits kafka::cluster::network --include-ignored --nocapture --test-threads 1

simulation: build
	scripts/cargo test $(CARGO_FLAGS) --lib simulation -- --include-ignored

# For example: make fuzz ARGS="60 avro csv". See tests/fuzz/README.md.
fuzz:
	@scripts/setup host
	BUILD_FLAGS="$(CARGO_FLAGS) $(UNIT_FLAGS)" tests/fuzz/run $(ARGS)

cluster-test: build
	@scripts/setup wasm java
	scripts/cargo test $(CARGO_FLAGS) --test e2e kafka::cluster -- --skip network --include-ignored --nocapture --test-threads 1

# For example: make cdc-test ARGS=postgres SEED=7. See tests/cdc/README.md.
cdc-test: build
	tests/cdc/run $(ARGS)

# For example: make flink-test ARGS="--seed 7". See tests/flink-sql/README.md.
flink-test: build
	@scripts/setup java
	tests/flink-sql/run $(ARGS)

kerberos-test:
	@scripts/setup host wasm servers kerberos kdc
	scripts/cargo test $(CARGO_FLAGS) --features kerberos --lib --test e2e -- kafka::login

kafka:
	@scripts/setup java
	@echo "Kafka will listen on 127.0.0.1:9092 until Ctrl-C. Its data stays in target/kafka."
	scripts/kafka run target/kafka --port 9092 --controller-port 9093 --set auto.create.topics.enable=true

# For example: make bench ARGS="order-timeout swap". See docs/benchmarks.md.
bench: optimised
	@scripts/setup wasm languages java
	PYTHONPATH=tests/bench python3 -m driver --mortise target/optimised/mortise $(ARGS)
