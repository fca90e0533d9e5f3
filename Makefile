# make        builds build/chgate and installs nothing.
# make demo   installs what is missing, starts chgate on the embedded ClickHouse and imports a sample.
# make engine fetches the embedded ClickHouse and puts it beside build/chgate.
# make test   installs what is missing and runs the tests. SLOW=1 adds the slowest ones.
#             ONLY=word picks integration tests. SERVER=25.8, 26.3 or 26.12 runs all on that ClickHouse.
# make lint   runs the formatters' checks and the linters. `make format` rewrites the files.
# make docs   writes docs/options.md from the options in the code.
# make fuzz   runs each parser's fuzzer briefly.
# make bench  measures chgate beside its peers. ONLY=word picks benchmarks.
# make soak   runs a mixed load under faults for 15 minutes, or MINUTES. `make tsan` looks for races.
# make faults searches for lost or doubled rows under random faults, with SEEDS seeds.
#             GROUP=1 runs that, or the soak, on a group of three gateways.
# make install takes PREFIX and DESTDIR. `make deb` builds a Debian package.

MAKEFLAGS += --no-builtin-rules $(if $(filter 0,$(MAKELEVEL)),--jobs=$(shell nproc))
BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= python3
PREFIX ?= /usr/local
VERSION := $(shell cut -s -d'"' -f2 base/version.h)
export CHGATE_CACHE ?= $(CURDIR)/.cache

MODULES := base parser rewriter connectors jobs proxy
PACKAGES := libevent_core libcurl jansson sqlite3 openssl inih zlib liblz4 libzstd \
            libbrotlidec liblzma krb5-gssapi libpq libmongoc-1.0

# Debian 12 has no llhttp library, only its sources.
LLHTTP_SOURCES ?= /usr/share/llhttp
LLHTTP_INCLUDE ?= /usr/share/include/llhttp
ifeq ($(shell pkg-config --exists libllhttp 2>/dev/null && echo yes),yes)
PACKAGES += libllhttp
else
LLHTTP_OBJECTS := $(addprefix $(BUILD)/llhttp/,api.o http.o llhttp.o)
LLHTTP_FLAGS := -isystem $(LLHTTP_INCLUDE)
endif

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
            -Wmissing-prototypes -Wvla -Wno-format-nonliteral
LANGUAGE := -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)/generated $(LLHTTP_FLAGS) \
            $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -pthread -ldl -lm
SANITIZED := BUILD=build/sanitized \
             CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'

SOURCES := $(shell find $(MODULES) -name '*.c')
SQL_HEADERS := $(patsubst %,$(BUILD)/generated/%.h,$(shell find $(MODULES) -name '*.sql'))
UNIT_SOURCES := $(wildcard tests/unit/*.c)
C_FILES := $(shell find $(MODULES) tests bench -name '*.[ch]')
OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out proxy/main.c,$(SOURCES))) \
           $(BUILD)/generated/grammar.o $(LLHTTP_OBJECTS)
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
VENV := $(CHGATE_CACHE)/venv/bin

.PHONY: all packages tools engine demo test unit fuzz lint tidy format docs bench soak faults tsan install deb clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/chgate $(if $(filter build,$(BUILD)),,$(BUILD)/chgate-scripted)

$(BUILD)/chgate: $(BUILD)/proxy/main.o $(OBJECTS)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

# The program with the sources that only tests have.
$(BUILD)/chgate-scripted: $(BUILD)/proxy/main.o $(BUILD)/tests/sync/scripted.o \
                          $(BUILD)/tests/jobs/manifest.o \
                          $(BUILD)/tests/sync/registry.o $(filter-out %/registry.o,$(OBJECTS))
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/tests/sync/registry.o: connectors/registry.c $(BUILD)/connectors/registry.o
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) '-DTEST_CONNECTORS(X)=X(scripted) X(manifest)' -c -o $@ $<

$(BUILD)/libchgate.a: $(OBJECTS)
	@rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/libchgate.a
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES) -lcmocka

$(BUILD)/%.o: %.c | $(BUILD)/generated/grammar.c $(SQL_HEADERS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/generated/grammar.c: parser/grammar.y
	@mkdir -p $(@D)
	lemon -q -c -d$(@D) $<

$(BUILD)/generated/%.sql.h: %.sql rewriter/sql/embed.awk
	@mkdir -p $(@D)
	@awk -f rewriter/sql/embed.awk $< >$@

$(BUILD)/parser/parse.o: $(BUILD)/generated/grammar.c
$(BUILD)/proxy/console/console.o: $(wildcard proxy/console/web/*)

$(BUILD)/generated/grammar.o: $(BUILD)/generated/grammar.c
	@$(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/llhttp/%.o: $(LLHTTP_SOURCES)/%.c
	@mkdir -p $(@D)
	@$(CC) $(LLHTTP_FLAGS) -DLLHTTP_STRICT_MODE=1 $(CFLAGS) -c -o $@ $<

# These may install libraries, so each builds in a second make that sees them.
packages:
	@harness/system-packages.sh build

tools:
	@harness/system-packages.sh build engine test
	@$(PYTHON) -m harness.packages venv

engine:
	@harness/system-packages.sh engine
	@$(PYTHON) -m harness.packages engine $(BUILD)

demo:
	@harness/system-packages.sh build engine demo
	@$(MAKE) --no-print-directory all engine
	@$(PYTHON) -m harness.demo

test: tools
	@$(MAKE) --no-print-directory all
	@$(MAKE) --no-print-directory $(SANITIZED) all $(if $(ONLY),,unit)
	$(VENV)/python -m pytest $(if $(ONLY),-k '$(ONLY)',--numprocesses=4) $(PYTEST_FLAGS) \
	    $(if $(SERVER),--ignore=tests/replicas --ignore=tests/upgrade) \
	    $(if $(ONLY)$(SERVER)$(SLOW),,-m 'not slow')
	@$(if $(ONLY)$(SERVER),,$(MAKE) --no-print-directory --output-sync values-25.8 values-26.12)

values-%:
	SERVER=$* $(VENV)/python -m pytest --numprocesses=2 tests/files/test_values.py \
	    -m 'not slow' tests/files/test_wide_files.py tests/files/test_locations.py \
	    tests/files/test_conversions.py::test_dates_and_times

unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

# libFuzzer needs clang. FUZZ_FLAGS='-max_total_time=600' makes it a long run.
FUZZ_FLAGS ?= -seed=1 -runs=60000
FUZZERS := $(patsubst tests/fuzz/%.c,fuzz-%,$(wildcard tests/fuzz/*.c))
fuzz: tools
	@$(MAKE) --no-print-directory BUILD=build/fuzz CC=clang WARNINGS= \
	    CFLAGS='-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' $(FUZZERS)

$(BUILD)/tests/fuzz/%: $(BUILD)/tests/fuzz/%.o $(BUILD)/libchgate.a
	@$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

fuzz-%: $(BUILD)/tests/fuzz/%
	@$< $(FUZZ_FLAGS) -max_len=2000 -artifact_prefix=$<- \
	    $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) >$<.log 2>&1 || { tail -60 $<.log; exit 1; }
	@echo "FUZZ $*: $$(tail -1 $<.log)"

lint: tools
	@clang-format --dry-run -Werror $(C_FILES)
	$(VENV)/ruff format --check .
	$(VENV)/ruff check .
	$(VENV)/mypy
	@$(PYTHON) -m harness.lint
	@$(MAKE) --no-print-directory tidy

tidy: $(patsubst %.c,$(BUILD)/%.tidy,$(filter %.c,$(C_FILES)))

$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	@echo "TIDY $<"
	@clang-tidy --quiet $< -- $(LANGUAGE) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

format: tools
	@clang-format -i $(C_FILES)
	$(VENV)/ruff format .

docs: all
	@$(PYTHON) -m harness.options_page

bench: tools
	@harness/system-packages.sh bench
	@$(MAKE) --no-print-directory all
	$(VENV)/python -m bench $(ONLY)

soak: tools
	@$(MAKE) --no-print-directory all
	$(VENV)/python -m harness.$(if $(GROUP),group_soak,soak) $(MINUTES)

SEEDS ?= 100
faults: tools
	@$(MAKE) --no-print-directory all
	CHGATE_PROGRAM=$(CURDIR)/$(BUILD)/chgate $(VENV)/python -m harness.fault_search 0 $(SEEDS) \
	    $(if $(GROUP),group)

# ONLY picks the tests here too.
tsan: tools
	@$(MAKE) --no-print-directory all
	@$(MAKE) --no-print-directory BUILD=build/tsan CFLAGS='-O1 -g -fsanitize=thread' all
	CHGATE_PROGRAM=$(CURDIR)/build/tsan/chgate $(VENV)/python -m pytest $(if $(ONLY),-k '$(ONLY)',--numprocesses=2)

$(BUILD)/chgate.1: conf/chgate.1.in $(BUILD)/chgate
	$(BUILD)/chgate --help | sed -n '/^  --config/,$$ { s/-/\\-/g; s/^  \\-/.TP\n.B \\-/; s/^ *//; p }' >$@.options
	sed -e '/^@OPTIONS@/{r $@.options' -e 'd}' -e 's/@VERSION@/$(VERSION)/' $< >$@

# The embedded ClickHouse comes along if `make engine` has fetched it.
install: $(BUILD)/chgate $(BUILD)/chgate.1
	install -D $(BUILD)/chgate $(DESTDIR)$(PREFIX)/bin/chgate
	install -Dm644 $(BUILD)/chgate.1 $(DESTDIR)$(PREFIX)/share/man/man1/chgate.1
	install -Dm644 -t $(DESTDIR)$(PREFIX)/share/doc/chgate README.md CHANGELOG.md LICENSE \
	    conf/chgate.ini conf/alerts.yml
	install -Dm644 -t $(DESTDIR)$(PREFIX)/share/doc/chgate/docs docs/*.md docs/*.png
	install -d $(DESTDIR)$(PREFIX)/lib/systemd/system
	sed 's|/usr/local|$(PREFIX)|' conf/chgate.service >$(DESTDIR)$(PREFIX)/lib/systemd/system/chgate.service
	$(if $(wildcard $(BUILD)/libchdb.so),install -Dm644 $(BUILD)/libchdb.so $(DESTDIR)$(PREFIX)/lib/chgate/libchdb.so)

deb:
	@harness/system-packages.sh build package
	rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb/root PREFIX=/usr
	conf/make-deb.sh $(BUILD)/deb $(VERSION) $(BUILD)

clean:
	rm -rf build

-include $(patsubst %.c,$(BUILD)/%.d,$(filter %.c,$(C_FILES))) $(BUILD)/generated/grammar.d
