ACLOCAL_AMFLAGS = -I m4
AM_DISTCHECK_CONFIGURE_FLAGS = --without-chdb --enable-werror --enable-fault-hooks

AM_CPPFLAGS = -D_GNU_SOURCE -DPLUGIN_DIR='"$(pkglibdir)"' -I$(srcdir)/core/include
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden $(CHECK_CFLAGS)

EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md .clang-format .clang-tidy .ci/run \
	bench docs etc scripts workloads

include core/Makefile.am
include plugins/Makefile.am
include grammars/Makefile.am
include tests/Makefile.am
include tests/parsers.am
include core/import/Makefile.am
include core/conform/Makefile.am
include core/monitor/Makefile.am
include core/daemon/Makefile.am
include packaging/Makefile.am
