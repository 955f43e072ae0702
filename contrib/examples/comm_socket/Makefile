# Builds the component against an installed Faro, which pkg-config must be able to find.

CFLAGS ?= -O2 -g -Wall -Wextra
PKG_CONFIG ?= pkg-config

mca_comm_socket.so: comm_socket.c
	@$(PKG_CONFIG) --print-errors --exists faro
	$(CC) -std=c11 -D_GNU_SOURCE -shared -fPIC -fvisibility=hidden $(CFLAGS) $(LDFLAGS) \
	    -o $@ comm_socket.c $$($(PKG_CONFIG) --cflags --libs faro)

clean:
	rm -f mca_comm_socket.so

.PHONY: clean
