# One non-recursive build. Each folder adds its part in a Makefile.include.

ACLOCAL_AMFLAGS = -I config

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_srcdir)/include -I$(top_builddir)/include
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(WARNING_CFLAGS)
# The tools find the library relative to themselves. A tool with flags of its own must include these.
AM_LDFLAGS = -Wl,-rpath,'$(LIBDIR_FROM_BINDIR)'

# The core is a convenience library so that tests can reach what libfaro.so hides.
noinst_LTLIBRARIES = libfaro_core.la
libfaro_core_la_SOURCES =
libfaro_core_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS) $(XXHASH_CFLAGS) $(NVTX_CFLAGS) \
	-DFARO_SYSCONFDIR='"$(SYSCONFDIR_FROM_LIBDIR)"'
# Pairing up the insert path's few stores in vector registers lengthens its critical path.
libfaro_core_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition -fno-tree-slp-vectorize
libfaro_core_la_LIBADD = $(HWLOC_LIBS) $(XXHASH_LIBS) -ldl

lib_LTLIBRARIES = libfaro.la
libfaro_la_SOURCES =
libfaro_la_LIBADD = libfaro_core.la
libfaro_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/config/libfaro.map
EXTRA_libfaro_la_DEPENDENCIES = config/libfaro.map

# Components are installed beside the library, where it looks for them.
plugindir = $(libdir)/faro
plugin_LTLIBRARIES =
PLUGIN_FLAGS = -module -avoid-version -shared

bin_PROGRAMS =
pkginclude_HEADERS =
dist_man_MANS =
check_PROGRAMS =
check_LTLIBRARIES =
TESTS =
EXTRA_DIST = autogen.sh CHANGELOG.md README.md
CLEANFILES =

include config/Makefile.include
include include/faro/Makefile.include
include opal/Makefile.include
include mca/base/Makefile.include
include mca/accelerator/Makefile.include
include mca/bootstrap/Makefile.include
include mca/comm/base/Makefile.include
include mca/comm/self/Makefile.include
include mca/comm/mpi/Makefile.include
include mca/comm/ucx/Makefile.include
include mca/comm/ofi/Makefile.include
include mca/mpe/Makefile.include
include shuffler/Makefile.include
include tools/common/Makefile.include
include tools/folder/Makefile.include
include tools/faro_info/Makefile.include
include tools/faro_shuffle/Makefile.include
include tools/faro_bench/Makefile.include
include tools/faro_conform/Makefile.include
include bindings/python/Makefile.include
include contrib/Makefile.include
include contrib/examples/Makefile.include
include docs/Makefile.include
include tests/Makefile.include
include tests/config/Makefile.include
include tests/opal/Makefile.include
include tests/mca/base/Makefile.include
include tests/mca/accelerator/Makefile.include
include tests/mca/bootstrap/Makefile.include
include tests/mca/comm/chaos/Makefile.include
include tests/mca/comm/base/Makefile.include
include tests/mca/comm/datatype/Makefile.include
include tests/mca/comm/mpi/Makefile.include
include tests/mca/comm/ucx/Makefile.include
include tests/mca/comm/ofi/Makefile.include
include tests/mca/mpe/Makefile.include
include tests/shuffler/Makefile.include
include tests/shuffler/aggregator/Makefile.include
include tests/shuffler/device/Makefile.include
include tests/shuffler/table/Makefile.include
include tests/tools/faro_info/Makefile.include
include tests/tools/faro_shuffle/Makefile.include
include tests/tools/faro_bench/Makefile.include
include tests/tools/faro_conform/Makefile.include
include tests/bindings/python/Makefile.include
include tests/contrib/Makefile.include
include tests/fuzz/Makefile.include

# The same layout in the build tree, so that programs run before they are installed.
all-local: $(plugin_LTLIBRARIES) libfaro.la
	@$(MKDIR_P) .libs/faro
	@for la in $(plugin_LTLIBRARIES); do \
	    so=`basename $$la .la`.so; \
	    test -h .libs/faro/$$so || $(LN_S) ../../`dirname $$la`/.libs/$$so .libs/faro/$$so; \
	done
