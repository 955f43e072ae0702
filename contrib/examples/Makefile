# Builds the examples against an installed Faro, which pkg-config must be able to find.

CFLAGS ?= -O2 -g -Wall -Wextra
PKG_CONFIG ?= pkg-config
PROGRAMS = shuffle engine counting_exchange

all: $(PROGRAMS)

%: %.c
	@$(PKG_CONFIG) --print-errors --exists faro
	$(CC) -std=c11 $(CFLAGS) $(LDFLAGS) -o $@ $< $$($(PKG_CONFIG) --cflags --libs faro)

clean:
	rm -f $(PROGRAMS)

.PHONY: all clean
