VERSION := 0.1.0

BUILD ?= build
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DOCDIR ?= $(PREFIX)/share/doc/gpufs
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
CFLAGS ?= $(RELEASE_CFLAGS)

LIBRARIES := fuse3 libdrm sqlite3 libsystemd inih libpci jansson
library_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1) 2>/dev/null))
library_libs = $(shell $(PKG_CONFIG) --libs $(1))

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings -Wpointer-arith -Wno-format-truncation -Wno-unused-parameter
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DGPUFS_VERSION='"$(VERSION)"' \
	-Iinclude $(call library_cflags,$(LIBRARIES))
ALL_CFLAGS = $(SOURCE_FLAGS) $(WARNINGS) -pthread -fPIE -fstack-protector-strong \
	-fstack-clash-protection $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(CFLAGS) $(LDFLAGS)
DAEMON_LIBS = $(call library_libs,$(LIBRARIES)) -pthread -lm -ldl $(LDLIBS)

SOURCES := $(wildcard probe/*.c alloc/*.c fs/*.c contrib/*/*.c tests/*/*.c)
HEADERS := $(wildcard include/*.h probe/*.h alloc/*.h fs/*.h contrib/*/*.h tests/*/*.h)
SCRIPTS = $(shell grep -rlIE '^.!.*(/| )(ba)?sh$$' --exclude='*.py' .ci contrib tests)

objects = $(patsubst %.c,$(BUILD)/%.o,$(filter $(1),$(SOURCES)))
DAEMON_OBJECTS := $(call objects,probe/% alloc/% fs/%)
UNIT_OBJECTS := $(call objects,tests/unit/test_%)
UNIT_SUPPORT := $(filter-out $(UNIT_OBJECTS),$(call objects,tests/unit/%))
UNITS := $(UNIT_OBJECTS:.o=)
BENCHES := $(basename $(call objects,tests/bench/%))
PROGRAMS := $(BUILD)/gpufs $(BUILD)/gpufs-run $(BUILD)/gpufs-oci-hook
COMMANDS := $(PROGRAMS) $(wildcard contrib/slurm/gpufs-*)
EXAMPLES := contrib/gpufs.conf.example $(wildcard contrib/systemd/gpufs-metrics.*)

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
.PHONY: all programs test-programs demo test test-all bench run-benches lint lint-sources format \
	soak fuzz fuzzers install uninstall clean help build-packages

all: programs ## build gpufs, gpufs-run and gpufs-oci-hook
	$(Q)$(PACKAGES) check run || true

demo: ## install what is missing, then show gpufs at work
	$(Q)$(PACKAGES) install build run
	$(Q)$(MAKE) $(PARALLEL) programs
	$(Q)contrib/setup/demo $(BUILD)/gpufs

test: SUITES := mount ## install what is missing, then run the unit and mount tests under sanitizers
test-all: SUITES := mount system ## also the slower tests, under a real systemd
test test-all:
	$(Q)$(PACKAGES) install build run unit $(SUITES)
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZED_CFLAGS)' test-programs
	$(Q)PYTHON='$(PYTHON)' GPUFS_BUILD=$(BUILD)/sanitized tests/run unit $(SUITES)

bench: ## run the benchmarks on an optimised build
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/bench CFLAGS='$(RELEASE_CFLAGS)' run-benches

soak: ## kill an optimised daemon 10,000 times while clients write
	$(Q)$(PACKAGES) install build run mount
	$(Q)$(MAKE) $(PARALLEL) BUILD=$(BUILD)/bench CFLAGS='$(RELEASE_CFLAGS)' programs
	$(Q)PYTHON='$(PYTHON)' GPUFS_BUILD=$(BUILD)/bench GPUFS_KILLS=$(KILLS) PYTEST_ADDOPTS=-rfEsP \
		tests/run mount/test_kills.py

lint: ## check formatting, warnings, clang-tidy and the scripts
	$(Q)$(PACKAGES) check build unit lint
	$(call say,FORMAT,check)$(CLANG_FORMAT) --dry-run --Werror $(SOURCES) $(HEADERS)
	$(call say,SHELL,check)shellcheck $(SCRIPTS)
	$(call say,PYTHON,check)$(PYTHON) -m pyflakes tests
	$(Q)$(MAKE) $(PARALLEL) --keep-going BUILD=$(BUILD)/lint CFLAGS='$(RELEASE_CFLAGS) -g0 -Werror' \
		lint-sources

format: ## reformat the C sources
	$(Q)$(CLANG_FORMAT) -i $(SOURCES) $(HEADERS)

install: programs ## install under PREFIX (/usr/local) and DESTDIR
	install -D -m 755 -t '$(DESTDIR)$(BINDIR)' $(COMMANDS)
	install -D -m 644 -t '$(DESTDIR)$(DOCDIR)' $(EXAMPLES)
	sed 's|/usr/local/bin/|$(BINDIR)/|' contrib/systemd/gpufs.service | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)/gpufs.service'
	sed 's|/usr/local/bin/|$(BINDIR)/|' contrib/oci/gpufs.json | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(HOOKDIR)/gpufs.json'

uninstall: ## remove what install made; the state and the configuration stay
	rm -f $(foreach name,$(notdir $(COMMANDS)),'$(DESTDIR)$(BINDIR)/$(name)')
	rm -f '$(DESTDIR)$(UNITDIR)/gpufs.service' '$(DESTDIR)$(HOOKDIR)/gpufs.json'
	rm -f $(foreach name,$(notdir $(EXAMPLES)),'$(DESTDIR)$(DOCDIR)/$(name)')
	[ ! -d '$(DESTDIR)$(DOCDIR)' ] || rmdir --ignore-fail-on-non-empty '$(DESTDIR)$(DOCDIR)'

clean: ## remove the build folder
	rm -rf '$(BUILD)'

help: ## list these targets; V=1 shows the commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

programs: $(PROGRAMS)

test-programs: $(PROGRAMS) $(UNITS) $(BUILD)/gpufs-faulty

run-benches: $(PROGRAMS) $(BENCHES)
	$(Q)for bench in $(BENCHES); do echo "== $${bench##*/}"; GPUFS_BUILD=$(BUILD) $$bench || exit; done

lint-sources: $(SOURCES:%.c=$(BUILD)/%.tidy)

build-packages:
	$(Q)$(PACKAGES) check build

$(BUILD)/gpufs: $(DAEMON_OBJECTS)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/gpufs-run: $(call objects,contrib/run/%)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^

$(BUILD)/gpufs-oci-hook: $(call objects,contrib/oci/% contrib/run/client%)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(call library_libs,jansson)

$(BUILD)/daemon.a: $(filter-out $(BUILD)/fs/main.o,$(DAEMON_OBJECTS))
	$(call say,AR,$@)rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/unit-support.a: $(UNIT_SUPPORT)
	$(call say,AR,$@)mkdir -p $(@D) && rm -f $@ && $(AR) rcs $@ $^

$(UNITS): %: %.o $(BUILD)/unit-support.a $(BUILD)/daemon.a
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(call library_libs,cmocka) $(DAEMON_LIBS)

# These replace malloc(), which no other test should have to trust.
$(filter $(BUILD)/tests/unit/test_faults_%,$(UNITS)): \
	$(filter-out %/remote.o,$(call objects,tests/faults/%))

$(BUILD)/gpufs-faulty: $(DAEMON_OBJECTS) $(call objects,tests/faults/allocations.c tests/faults/remote.c)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BENCHES): %: %.o $(BUILD)/daemon.a
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

# Only tests may reach into a folder's own headers, as "alloc/placement.h".
$(BUILD)/tests/%: TEST_FLAGS = -iquote . $(call library_cflags,cmocka)

$(BUILD)/%.o: %.c Makefile | build-packages
	@mkdir -p $(@D)
	$(call say,CC,$<)$(CC) $(TEST_FLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# The object stands for the source and every header it includes.
.SECONDARY: $(call objects,%)
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	$(call say,TIDY,$<)$(CLANG_TIDY) --quiet $< -- $(TEST_FLAGS) $(SOURCE_FLAGS) \
		-fno-caret-diagnostics && touch $@

-include $(SOURCES:%.c=$(BUILD)/%.d)
