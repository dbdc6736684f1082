VERSION = 0.1.0

PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
PYTEST ?= pytest-3

WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
HARDENING = -fstack-protector-strong -fstack-clash-protection -fPIE
ALL_CPPFLAGS = -D_GNU_SOURCE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -DHASH_NONFATAL_OOM=1 \
	-DVERSION='"$(VERSION)"' -I. -Isupervised $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread -fno-strict-aliasing $(WARNINGS) $(HARDENING) $(CFLAGS)
ALL_LDFLAGS = -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
LIBS = -lev -ljansson -linih

sources = $(sort $(shell find $(1) -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

COMMON = $(call sources,common)
DAEMON = $(filter-out %/main.c,$(call sources,supervised))
TOP = $(wildcard supervisectl/top/*.c)
CLIENT = $(filter-out %/main.c $(TOP),$(call sources,supervisectl))
ARCHIVES = $(BUILD)/daemon.a $(BUILD)/client.a $(BUILD)/common.a

PROGRAMS = $(BUILD)/supervised $(BUILD)/supervisectl $(if $(TOP),$(BUILD)/supervisectl-top)
UNIT_TESTS = $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT = $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
FIXTURES = $(patsubst tests/fixtures/%.c,$(BUILD)/fixtures/%,$(wildcard tests/fixtures/*.c))

LINK = $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $^

.PHONY: all fixtures test test-unit test-e2e clean
.SECONDARY:

all: $(PROGRAMS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/common.a: $(call objects,$(COMMON))
$(BUILD)/daemon.a: $(call objects,$(DAEMON))
$(BUILD)/client.a: $(call objects,$(CLIENT))
$(BUILD)/unit/support.a: $(call objects,$(UNIT_SUPPORT))
%.a:
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/supervised: $(call objects,supervised/main.c) $(BUILD)/daemon.a $(BUILD)/common.a
	$(LINK) $(LIBS) $(LDLIBS)

$(BUILD)/supervisectl: $(call objects,supervisectl/main.c) $(BUILD)/client.a $(BUILD)/common.a
	$(LINK) $(LIBS) $(LDLIBS)

$(BUILD)/supervisectl-top: $(call objects,$(TOP)) $(BUILD)/client.a $(BUILD)/common.a
	$(LINK) $(LIBS) -lncursesw -ltinfo $(LDLIBS)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/unit/support.a $(ARCHIVES)
	$(LINK) $(LIBS) $(shell pkg-config --libs check) $(LDLIBS)

# Stand-in programs for the tests. They are not under test, so they take no sanitizer.
$(BUILD)/fixtures/%: tests/fixtures/%.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -std=gnu11 -O2 $(WARNINGS) $(if $(filter lib%,$*),-shared -fPIC) -o $@ $<

fixtures: $(FIXTURES)

test: test-unit test-e2e

test-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

test-e2e: all fixtures
	SUPERVISED_BUILD=$(BUILD) $(PYTEST) tests/e2e tests/real

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
