VERSION = 0.1.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
USERUNITDIR ?= $(PREFIX)/lib/systemd/user
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
ZSHDIR ?= $(DATADIR)/zsh/site-functions

BUILD ?= build
CFLAGS ?= -O2 -g
PYTEST ?= pytest-3
LLVM ?= 22
FUZZ_SECONDS ?= 600
JOBS ?= $(shell nproc)

# ---- Building ----
#
# libev, jansson and inih are linked in where their archives exist, which saves start-up time and
# memory. SHARED_LIBS=1 loads them instead. STATIC=1 links in the C library too; glibc then warns
# about getpwnam and its kin, which common/static_libc.c makes safe.

STANDARD = -std=gnu23
WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
HARDENING = -fstack-protector-strong -fstack-clash-protection -fPIE
ALL_CPPFLAGS = -D_GNU_SOURCE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -DHASH_NONFATAL_OOM=1 \
	-DVERSION='"$(VERSION)"' -I. -Isupervised $(CPPFLAGS)
ALL_CFLAGS = $(STANDARD) -pthread -fno-strict-aliasing $(WARNINGS) $(HARDENING) $(CFLAGS)
ALL_LDFLAGS = $(if $(filter 1,$(STATIC)),-static-pie -u static_libc_setup,-pie) \
	-Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)

archive = $(if $(filter 1,$(SHARED_LIBS)),,$(filter /%,$(shell $(CC) -print-file-name=lib$(1).a)))
LIBS = $(foreach name,ev jansson inih,$(or $(call archive,$(name)),-l$(name)))
LINK = $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $(filter %.o %.a,$^) $(LIBS)

files = $(sort $(shell find $(1) -name '$(2)'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

COMMON = $(call files,common,*.c)
DAEMON = $(filter-out %/main.c,$(call files,supervised,*.c))
TOP = $(wildcard supervisectl/top/*.c)
CLIENT = $(filter-out %/main.c $(TOP),$(call files,supervisectl,*.c))
ARCHIVES = $(BUILD)/daemon.a $(BUILD)/client.a $(BUILD)/common.a
PROGRAMS = $(BUILD)/supervised $(BUILD)/supervisectl $(if $(TOP),$(BUILD)/supervisectl-top)

# In `make -j deps test`, the packages come first.
AFTER_DEPS = $(filter deps%,$(MAKECMDGOALS))

.PHONY: all run clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(PROGRAMS)

run: all
	$(BUILD)/supervised -c conf/example.ini

clean:
	rm -rf $(BUILD)

$(BUILD)/compiler-checked: | $(AFTER_DEPS)
	@printf '#if __GNUC__ < 16 && __clang_major__ < 22\n#error\n#endif\n' | \
		$(CC) -E - >/dev/null 2>&1 || \
		{ echo "GCC 16 or later is needed, and '$(CC)' is not that: set CC" >&2; exit 1; }
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c | $(BUILD)/compiler-checked
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/common.a: $(call objects,$(COMMON))
$(BUILD)/daemon.a: $(call objects,$(DAEMON))
$(BUILD)/client.a: $(call objects,$(CLIENT))
$(BUILD)/%.a:
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

# Changes when the way of linking does, so that `make STATIC=1` after `make` links again.
$(PROGRAMS): $(BUILD)/link-mode
$(BUILD)/link-mode: FORCE
	@mkdir -p $(@D); mode='$(STATIC)/$(SHARED_LIBS)'; \
	[ "$$(cat $@ 2>/dev/null)" = "$$mode" ] || echo "$$mode" >$@

$(BUILD)/supervised: $(call objects,supervised/main.c) $(BUILD)/daemon.a $(BUILD)/common.a
	$(LINK) $(LDLIBS)

$(BUILD)/supervisectl: $(call objects,supervisectl/main.c) $(BUILD)/client.a $(BUILD)/common.a
	$(LINK) $(LDLIBS)

$(BUILD)/supervisectl-top: $(call objects,$(TOP)) $(BUILD)/client.a $(BUILD)/common.a
	$(LINK) -lncursesw -ltinfo $(LDLIBS)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

# ---- Debian packages that the other targets need ----
#
# With GCC 16, `deps` is enough to build, run and test: tests that need more are skipped, and say
# so. Beware that Debian starts the servers of `deps-real` as it installs them.

.PHONY: deps deps-real deps-lint deps-fuzz deps-deb deps-bench

deps: PACKAGES = binutils libc6-dev libev-dev libinih-dev libjansson-dev libncurses-dev \
	uthash-dev check pkg-config python3-pytest git procps socat tmux
deps-real: PACKAGES = busybox-static cpio e2fsprogs fish gunicorn nginx openssh-client \
	openssh-server postgresql prometheus qemu-system-x86 redis-server ruby-foreman runc supervisor \
	systemd wrk xz-utils zsh
deps-lint: PACKAGES = clang-format-$(LLVM) clang-tidy-$(LLVM) mandoc mypy shellcheck
deps-fuzz: PACKAGES = clang-$(LLVM) libclang-rt-$(LLVM)-dev
deps-deb: PACKAGES = build-essential debhelper lintian
deps-bench: PACKAGES = iproute2 musl-tools procps runit s6 supervisor tini

deps deps-real deps-lint deps-fuzz deps-deb deps-bench:
	@.ci/install-packages $(PACKAGES)

# ---- Testing ----

UNIT_TESTS = $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT = $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
FIXTURES = $(patsubst tests/fixtures/%.c,$(BUILD)/fixtures/%,$(wildcard tests/fixtures/*.c))
FUZZERS = $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
SANITIZE = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: fixtures test test-unit test-e2e test-real test-faults sanitize fuzz bench

$(BUILD)/unit/support.a: $(call objects,$(UNIT_SUPPORT))
$(BUILD)/unit/test_%: $(BUILD)/obj/tests/unit/test_%.o $(BUILD)/unit/support.a $(ARCHIVES)
	$(LINK) $(shell pkg-config --libs check) $(LDLIBS)

# Stand-in programs for the tests. They are not under test, so they take no sanitizer.
$(BUILD)/fixtures/%: tests/fixtures/%.c | $(BUILD)/compiler-checked
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(STANDARD) -O2 $(WARNINGS) $(if $(filter lib%,$*),-shared -fPIC) -o $@ $<

fixtures: $(FIXTURES)

test: test-unit all fixtures
	SUPERVISED_BUILD=$(BUILD) $(PYTEST) tests/e2e tests/real

test-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

test-e2e test-real: test-%: all fixtures
	SUPERVISED_BUILD=$(BUILD) $(PYTEST) tests/$*

# Shows that the simulation catches faults that are planted in the tree.
test-faults:
	python3 tests/unit/plant_faults.py

sanitize:
	$(MAKE) BUILD=$(BUILD)/san CFLAGS='$(SANITIZE)' test-unit test-e2e

# `make fuzz FUZZERS=NAME` runs one. The corpus and any finding stay in build/fuzz/.
fuzz:
	$(MAKE) CC=clang-$(LLVM) BUILD=$(BUILD)/fuzz CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' \
		$(FUZZERS:%=fuzz-%)

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $(LDLIBS)

fuzz-%: $(BUILD)/fuzzers/% FORCE
	@mkdir -p $(BUILD)/corpus/$*
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=30 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$* tests/fuzz/seeds/$* \
		2>$(BUILD)/$*.log || { tail -n 80 $(BUILD)/$*.log; exit 1; }
	@sed -n 's/^stat::number_of_executed_units: *\(.*\)/$*: \1 inputs, no finding/p' $(BUILD)/$*.log

bench: deps-bench all
	$(MAKE) BUILD=$(BUILD)/static STATIC=1 $(BUILD)/static/supervised
	SUPERVISED_BUILD=$(BUILD) python3 tests/bench/run.py

# ---- Lint ----

CODE = common supervised supervisectl tests
LINT_C = $(addprefix lint-c/,$(call files,$(CODE),*.c))
TYPED_PYTHON = $(wildcard tests/bench/*.py)
MAN_PAGES = $(wildcard man/*.[1-8])

.PHONY: lint lint-text $(LINT_C)

lint:
	@$(MAKE) -j$(JOBS) -k -Otarget --no-print-directory lint-text $(LINT_C)

lint-text:
	@clang-format-$(LLVM) --dry-run --Werror $(call files,$(CODE),*.[ch])
	shellcheck $(wildcard .ci/*) $(filter %.sh %.bash,$(call files,$(CODE) conf docs,*sh))
	mandoc -Tlint -Wwarning $(MAN_PAGES)
	$(if $(TYPED_PYTHON),mypy --strict --cache-dir=$(BUILD)/mypy $(TYPED_PYTHON))

$(LINT_C): lint-c/%:
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -g0 -Werror -S -o - $* >/dev/null
	@clang-tidy-$(LLVM) --quiet $* -- $(ALL_CPPFLAGS) $(STANDARD) -fno-caret-diagnostics

# ---- Installing ----

COMPLETIONS = supervisectl/completions
CONFIG = $(SYSCONFDIR)/supervised/supervised.ini

# Each entry is SOURCE:DESTINATION.
INSTALL_PROGRAMS = $(BUILD)/supervised:$(BINDIR)/supervised \
	$(BUILD)/supervisectl:$(BINDIR)/supervisectl \
	$(BUILD)/supervisectl-top:$(PREFIX)/libexec/supervised/supervisectl-top
INSTALL_UNITS = systemd/supervised.service:$(UNITDIR)/supervised.service \
	systemd/user/supervised.service:$(USERUNITDIR)/supervised.service
INSTALL_DATA = $(foreach page,$(MAN_PAGES), \
		$(page):$(DATADIR)/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))) \
	$(INSTALL_UNITS) \
	$(COMPLETIONS)/supervisectl.bash:$(DATADIR)/bash-completion/completions/supervisectl \
	$(COMPLETIONS)/supervisectl.fish:$(DATADIR)/fish/vendor_completions.d/supervisectl.fish \
	$(COMPLETIONS)/_supervisectl:$(ZSHDIR)/_supervisectl

.PHONY: install uninstall deb

install: all
	@set -e; put() { install -D -v -m "$$1" "$${2%%:*}" "$(DESTDIR)$${2#*:}"; }; \
	for entry in $(INSTALL_PROGRAMS); do put 755 $$entry; done; \
	for entry in $(INSTALL_DATA); do put 644 $$entry; done; \
	for entry in $(INSTALL_UNITS); do \
		sed -i 's|/usr/bin/|$(BINDIR)/|; s|/etc/supervised/supervised.ini|$(CONFIG)|' \
			"$(DESTDIR)$${entry#*:}"; \
	done; \
	[ -e "$(DESTDIR)$(CONFIG)" ] || [ -L "$(DESTDIR)$(CONFIG)" ] || put 644 conf/default.ini:$(CONFIG)

# A configuration that has been edited stays.
uninstall:
	@for entry in $(INSTALL_PROGRAMS) $(INSTALL_DATA); do rm -fv "$(DESTDIR)$${entry#*:}"; done
	@! cmp -s conf/default.ini "$(DESTDIR)$(CONFIG)" || rm -v "$(DESTDIR)$(CONFIG)"
	@rmdir "$(DESTDIR)$(PREFIX)/libexec/supervised" "$(DESTDIR)$(dir $(CONFIG))" 2>/dev/null || true

# Built from a copy, since dpkg-buildpackage writes both inside and beside its source.
deb: | $(AFTER_DEPS)
	rm -rf $(BUILD)/deb && mkdir -p $(BUILD)/deb/source
	cp -a Makefile $(wildcard *.md) $(CODE) conf debian docs man systemd $(BUILD)/deb/source
	cd $(BUILD)/deb/source && env -u MAKEFLAGS -u BUILD dpkg-buildpackage --build=binary --no-sign
