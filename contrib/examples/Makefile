# Builds the examples against an installed Faro, which pkg-config must be able to find.

CFLAGS ?= -O2 -g -Wall -Wextra
PKG_CONFIG ?= pkg-config
PROGRAMS = shuffle engine counting_exchange table ticket bfs kmer_count

all: $(PROGRAMS)

%: %.c
	@$(PKG_CONFIG) --print-errors --exists faro
	$(CC) -std=c11 $(CFLAGS) $(LDFLAGS) -o $@ $< $$($(PKG_CONFIG) --cflags --libs faro)

# Only on request, since it needs the CUDA toolkit.
CUDA_HOME ?= /usr/local/cuda
CUDA_CFLAGS ?= -isystem $(CUDA_HOME)/include
CUDA_LIBS ?= -L$(CUDA_HOME)/lib64 -lcudart_static -ldl -lrt -lpthread
shuffle_cuda: shuffle_cuda.c
	$(CC) -std=c11 $(CFLAGS) $(CUDA_CFLAGS) $(LDFLAGS) -o $@ $< \
	    $$($(PKG_CONFIG) --cflags --libs faro) $(CUDA_LIBS)

clean:
	rm -f $(PROGRAMS) shuffle_cuda

.PHONY: all clean
