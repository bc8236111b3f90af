VERSION := 0.2.0

BUILD ?= build
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DOCDIR ?= $(PREFIX)/share/doc/gpufs
MANDIR ?= $(PREFIX)/share/man
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
UNITDIR ?= $(PREFIX)/lib/systemd/system
HOOKDIR ?= $(PREFIX)/share/containers/oci/hooks.d

PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
FUZZ_CC ?= clang

KILLS ?= 10000
FUZZ_SECONDS ?= 120

# Fortification needs the optimiser and blinds the sanitizers, so whoever sets CFLAGS decides on it.
RELEASE_CFLAGS := -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
SANITIZED_CFLAGS := -O1 -g -U_FORTIFY_SOURCE -fno-omit-frame-pointer \
	-fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_CFLAGS := $(SANITIZED_CFLAGS) -fsanitize=fuzzer-no-link
CFLAGS ?= $(RELEASE_CFLAGS)

LIBRARIES := fuse3 libdrm sqlite3 libsystemd libpci jansson yaml-0.1
library_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null))
library_libs = $(shell $(PKG_CONFIG) --libs $(1))

# gcc 10 reports missing initializers wherever a designated one holds a compound literal.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings -Wpointer-arith -Wno-unused-parameter \
	$(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),-Wno-unknown-warning-option) \
	-Wno-format-truncation -Wno-missing-field-initializers
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DGPUFS_VERSION='"$(VERSION)"' \
	-iquote include -iquote . $(call library_cflags,$(LIBRARIES))
ALL_CFLAGS = $(SOURCE_FLAGS) $(WARNINGS) -pthread -fPIE -fstack-protector-strong \
	-fstack-clash-protection $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(CFLAGS) $(LDFLAGS)
DAEMON_LIBS = $(call library_libs,$(LIBRARIES)) -pthread -lm -ldl $(LDLIBS)

files_named = $(sort $(shell find include probe alloc fs contrib tests -name '$(1)'))
SOURCES := $(call files_named,*.c)
HEADERS := $(call files_named,*.h)
COMPLETIONS := $(wildcard contrib/completion/*)
SCRIPTS = $(COMPLETIONS) \
	$(shell grep -rlIE '^.!.*(/| )(ba)?sh$$' --exclude='*.py' .ci contrib tests)

objects = $(patsubst %.c,$(BUILD)/%.o,$(filter $(1),$(SOURCES)))
DAEMON_OBJECTS := $(call objects,probe/% alloc/% fs/%)
UNIT_OBJECTS := $(call objects,$(wildcard tests/unit/*/test_*.c))
UNIT_SUPPORT := $(filter-out $(UNIT_OBJECTS),$(call objects,tests/unit/%))
UNITS := $(UNIT_OBJECTS:.o=)
BENCHES := $(basename $(call objects,tests/bench/%))
FUZZERS := $(basename $(call objects,tests/fuzz/%))
PARSERS := $(call objects,alloc/request/% fs/config/% fs/vfs/lines.c fs/util/text.c probe/%)
PROGRAMS := $(BUILD)/gpufs $(BUILD)/gpufs-run $(BUILD)/gpufs-oci-hook $(BUILD)/gpufs-runc
COMMANDS := $(PROGRAMS) $(wildcard contrib/slurm/gpufs-*)
EXAMPLES := contrib/gpufs.conf.example contrib/oci/example-hook \
	$(wildcard contrib/systemd/gpufs-metrics.*) contrib/prometheus/gpufs-alerts.yml

ifeq ($(V),1)
Q :=
say :=
else
Q := @
say = @printf '  %-7s %s\n' $(1) $(2);
MAKEFLAGS += --no-print-directory
endif

PACKAGES := CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' PYTHON='$(PYTHON)' contrib/setup/packages
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc)) --output-sync=target

.DELETE_ON_ERROR:
.PHONY: all programs test-programs demo test test-all test-released test-systems bench \
	bench-programs run-benches lint lint-sources format soak fuzz run-fuzzers install deb uninstall \
	clean help build-packages

all: programs ## build gpufs, gpufs-run, gpufs-oci-hook and gpufs-runc
	$(Q)$(PACKAGES) check run || true

demo: ## install what is missing, then show gpufs at work
	$(Q)$(PACKAGES) install build run
	$(Q)$(MAKE) $(PARALLEL) programs
	$(Q)contrib/setup/demo $(BUILD)/gpufs

test: SUITES := --quick unit mount ## install what is missing, then run the quick tests under sanitizers
test-all: SUITES := unit mount system ## also the long sweeps, and real ROCr, systemd, Docker, podman, MPI and Slurm
test-all: WITH_PEERS = GPUFS_ROCR=$$(contrib/setup/rocr $(BUILD)/rocr) && \
	GPUFS_DOCKER=$$(contrib/setup/docker 26.1 $(BUILD)/docker) && export GPUFS_ROCR GPUFS_DOCKER &&
test test-all:
	$(Q)$(PACKAGES) install build run unit mount $(if $(filter system,$(SUITES)),system deb rocr)
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZED_CFLAGS)' test-programs
	$(Q)$(WITH_PEERS) PYTHON='$(PYTHON)' GPUFS_BUILD=$(BUILD)/sanitized tests/run $(SUITES)

test-released: ## run the last release's mount tests, unchanged, on an optimised build
	$(Q)$(PACKAGES) install build run mount
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/bench CFLAGS='$(RELEASE_CFLAGS)' programs \
		$(BUILD)/bench/gpufs-faulty
	$(Q)PYTHON='$(PYTHON)' GPUFS_BUILD=$(BUILD)/bench tests/run released

test-systems: ## test on Debian 11 and 13, under three kernels, and with two Dockers; SYSTEMS and TESTS choose a part
	$(Q)$(PACKAGES) install systems
	$(Q)tests/platforms/run $(SYSTEMS) -- $(TESTS)

bench: ## measure an optimised build beside its peers; BENCH_FLAGS=--help has options
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/bench CFLAGS='$(RELEASE_CFLAGS)' bench-programs
	$(Q)$(MAKE) BUILD=$(BUILD)/bench CFLAGS='$(RELEASE_CFLAGS)' run-benches

soak: ## kill an optimised daemon 10,000 times while clients write
	$(Q)$(PACKAGES) install build run mount
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/bench CFLAGS='$(RELEASE_CFLAGS)' programs
	$(Q)PYTHON='$(PYTHON)' GPUFS_BUILD=$(BUILD)/bench GPUFS_KILLS=$(KILLS) PYTEST_ADDOPTS=-rfEsP \
		tests/run mount/restart/test_kills.py

fuzz: ## fuzz the parsers for FUZZ_SECONDS (120)
	$(Q)$(PACKAGES) install build fuzz
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/bench CFLAGS='$(RELEASE_CFLAGS)' $(BUILD)/bench/daemon.a
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' CFLAGS='$(FUZZ_CFLAGS)' \
		PLAIN_DAEMON=$(BUILD)/bench/daemon.a run-fuzzers

lint: ## check formatting, warnings, clang-tidy, the scripts and the order of the folders
	$(Q)$(PACKAGES) check build unit lint
	$(call say,FORMAT,check)$(CLANG_FORMAT) --dry-run --Werror $(SOURCES) $(HEADERS)
	$(call say,SHELL,check)shellcheck $(SCRIPTS)
	$(call say,PYTHON,check)$(PYTHON) -m pyflakes tests
	$(Q)$(MAKE) $(PARALLEL) --keep-going BUILD=$(BUILD)/lint CFLAGS='$(RELEASE_CFLAGS) -g0 -Werror' \
		lint-sources

format: ## reformat the C sources
	$(Q)$(CLANG_FORMAT) -i $(SOURCES) $(HEADERS)

# Texts name the default folders, and link to each other as they lie in the checkout.
RELOCATE = sed -e 's|/usr/local/bin/|$(BINDIR)/|g; s|/usr/local/share/doc/gpufs|$(DOCDIR)|g' \
	-e 's|/usr/local/share/containers/oci/hooks.d|$(HOOKDIR)|g; s|@VERSION@|$(VERSION)|' \
	-e 's|\(](\(\.\./\)*\)contrib/\([a-z]*/\)*|\1|g'
install_texts = for file in $(1); do $(RELOCATE) $$file | \
	install -D -m 644 /dev/stdin '$(DESTDIR)$(2)/'$${file\#\#*/} || exit; done;
remove_files = rm -f $(foreach name,$(notdir $(1)),'$(DESTDIR)$(2)/$(name)');
MANUAL := $(patsubst %/,%,$(sort $(dir $(wildcard docs/*.md docs/*/*.md))))
each_text_folder = \
	$(call $(1),contrib/systemd/gpufs.service contrib/systemd/gpufs-hold@.service,$(UNITDIR)) \
	$(call $(1),contrib/oci/gpufs.json,$(HOOKDIR)) \
	$(call $(1),README.md $(EXAMPLES),$(DOCDIR)) \
	$(foreach part,$(MANUAL),$(call $(1),$(wildcard $(part)/*.md),$(DOCDIR)/$(part))) \
	$(call $(1),$(COMPLETIONS),$(COMPLETIONDIR)) \
	$(foreach n,1 5 8,$(call $(1),$(wildcard contrib/man/*.$(n)),$(MANDIR)/man$(n)))

# Only a first install for the whole host writes /etc/gpufs.conf: no staged or private one.
IS_FOR_HOST = $(and $(if $(DESTDIR),,yes),$(filter /usr /usr/local,$(PREFIX)),$(filter 0,$(shell id -u)))
IS_UPGRADE = $(wildcard /usr/bin/gpufs /usr/local/bin/gpufs $(BINDIR)/gpufs)

install: programs ## install under PREFIX (/usr/local) and DESTDIR
	$(Q)$(if $(IS_FOR_HOST),$(if $(IS_UPGRADE),,$(BUILD)/gpufs --write-config))
	$(call say,INSTALL,'$(DESTDIR)$(PREFIX)')install -D -m 755 -t '$(DESTDIR)$(BINDIR)' $(COMMANDS)
	$(Q)$(call each_text_folder,install_texts)

deb: ## install what is missing, then build the Debian package
	$(Q)$(PACKAGES) install build deb
	$(Q)contrib/debian/build $(VERSION) '$(BUILD)'

uninstall: ## remove what install made; the state and the configuration stay
	$(Q)set -e; $(call remove_files,$(COMMANDS),$(BINDIR)) $(call each_text_folder,remove_files)
	$(Q)[ ! -d '$(DESTDIR)$(DOCDIR)' ] || find '$(DESTDIR)$(DOCDIR)' -type d -empty -delete

clean: ## remove the build folder
	rm -rf '$(BUILD)'

help: ## list these targets; V=1 shows the commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 15

programs: $(PROGRAMS)

test-programs: $(PROGRAMS) $(UNITS) $(BUILD)/gpufs-faulty

bench-programs: $(PROGRAMS) $(BENCHES) $(BUILD)/tests/floor/floor

run-benches: bench-programs
	$(Q)for bench in $(BENCHES); do echo "== $${bench##*/}"; GPUFS_BUILD=$(BUILD) $$bench || exit; done
	$(Q)$(PYTHON) -B tests/bench/peers.py $(BENCH_FLAGS) $(BUILD)

run-fuzzers: $(FUZZERS)
	$(Q)tests/fuzz/run $(FUZZ_SECONDS) $^

lint-sources: $(SOURCES:%.c=$(BUILD)/%.tidy)
	$(call say,LAYERS,check)$(PYTHON) -B tests/lint/layers.py $(BUILD)

build-packages:
	$(Q)$(PACKAGES) check build

$(BUILD)/gpufs: $(DAEMON_OBJECTS)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

# Loading libc would be a quarter of its time, and moving to a random address 3% more. That would
# guard nothing in a program that runs whatever its caller names, with its caller's rights.
# The sanitizers cannot be linked statically, and RHEL has libc.a only in a package of its own.
STATIC_LIBC = $(wildcard $(shell $(CC) -print-file-name=libc.a))
RUN_LINKING ?= $(if $(findstring -fsanitize,$(CFLAGS) $(LDFLAGS)),-pie,$(if $(STATIC_LIBC),-static,-pie))
$(BUILD)/gpufs-run: $(call objects,contrib/run/% contrib/client/% alloc/request/%)
	$(call say,LD,$@)$(CC) $(RUN_LINKING) $(filter-out -pie,$(ALL_LDFLAGS)) -o $@ $^

OCI_OBJECTS := $(filter-out %/main.o,$(call objects,contrib/oci/% contrib/client/% alloc/request/%))
$(BUILD)/gpufs-oci-hook: $(call objects,contrib/oci/main.c) $(OCI_OBJECTS)
$(BUILD)/gpufs-runc: $(call objects,contrib/runc/%) $(OCI_OBJECTS)
$(BUILD)/gpufs-oci-hook $(BUILD)/gpufs-runc:
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(call library_libs,jansson)

$(BUILD)/daemon.a: $(filter-out $(BUILD)/fs/main.o,$(DAEMON_OBJECTS))
	$(call say,AR,$@)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/unit-support.a: $(UNIT_SUPPORT)
	$(call say,AR,$@)mkdir -p $(@D) && rm -f $@ && $(AR) rcs $@ $^

$(UNITS): %: %.o $(BUILD)/unit-support.a $(BUILD)/daemon.a
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(call library_libs,cmocka) $(DAEMON_LIBS)

# These replace malloc(), which no other test should have to trust.
$(filter $(BUILD)/tests/unit/faults/%,$(UNITS)): \
	$(filter-out %/remote.o,$(call objects,tests/faults/%))

$(BUILD)/gpufs-faulty: $(DAEMON_OBJECTS) $(call objects,%/faults/allocations.c %/faults/remote.c)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BENCHES) $(BUILD)/tests/floor/floor: %: %.o $(BUILD)/daemon.a
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

# Only the parsers are instrumented; the rest of the daemon is there to satisfy the linker.
$(FUZZERS): %: %.o $(PARSERS) $(PLAIN_DAEMON)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/tests/%: TEST_FLAGS = $(call library_cflags,cmocka) -idirafter tests/support/doubles

$(BUILD)/%.o: %.c Makefile | build-packages
	@mkdir -p $(@D)
	$(call say,CC,$<)$(CC) $(TEST_FLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# The object stands for the source and every header it includes.
.SECONDARY: $(call objects,%)
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	$(call say,TIDY,$<)$(CLANG_TIDY) --quiet $< -- $(TEST_FLAGS) $(SOURCE_FLAGS) \
		-fno-caret-diagnostics && touch $@

-include $(SOURCES:%.c=$(BUILD)/%.d)
