plugin_cppflags = $(AM_CPPFLAGS) -I$(srcdir)/plugins
plugin_ldflags = -module -avoid-version -shared -export-symbols-regex '^tu_plugin_describe$$'
pkglib_LTLIBRARIES =
EXTRA_DIST += plugins/source/postgres/README.md plugins/sink/clickhouse/README.md

if SOURCE_POSTGRES
noinst_LTLIBRARIES += plugins/libpostgres.la
plugins_libpostgres_la_CPPFLAGS = $(plugin_cppflags) $(SOURCE_POSTGRES_CFLAGS) $(JANSSON_CFLAGS)
plugins_libpostgres_la_LIBADD = libtrueup.la $(SOURCE_POSTGRES_LIBS) $(JANSSON_LIBS)
plugins_libpostgres_la_SOURCES = \
	plugins/common/pg/codec.c \
	plugins/common/pg/codec.h \
	plugins/common/pg/connect.c \
	plugins/common/pg/connection.c \
	plugins/common/pg/connection.h \
	plugins/common/pg/decode_binary.c \
	plugins/common/pg/decode_text.c \
	plugins/common/pg/link.h \
	plugins/common/pg/silence.c \
	plugins/common/pg/wire.h \
	plugins/source/postgres/bulk.c \
	plugins/source/postgres/bulk.h \
	plugins/source/postgres/capture.c \
	plugins/source/postgres/capture.h \
	plugins/source/postgres/capture_script.c \
	plugins/source/postgres/catalog.c \
	plugins/source/postgres/catalog.h \
	plugins/source/postgres/changes.c \
	plugins/source/postgres/digest.c \
	plugins/source/postgres/follow.c \
	plugins/source/postgres/judge.c \
	plugins/source/postgres/ledger.c \
	plugins/source/postgres/ledger.h \
	plugins/source/postgres/needs.c \
	plugins/source/postgres/pgoutput.c \
	plugins/source/postgres/pgoutput.h \
	plugins/source/postgres/picture.c \
	plugins/source/postgres/picture.h \
	plugins/source/postgres/picture_query.c \
	plugins/source/postgres/plugin.c \
	plugins/source/postgres/position.c \
	plugins/source/postgres/primary.c \
	plugins/source/postgres/publish.c \
	plugins/source/postgres/read.c \
	plugins/source/postgres/reading.h \
	plugins/source/postgres/relations.c \
	plugins/source/postgres/relations.h \
	plugins/source/postgres/server.c \
	plugins/source/postgres/slot.c \
	plugins/source/postgres/snapshot.c \
	plugins/source/postgres/source.h \
	plugins/source/postgres/standby.c \
	plugins/source/postgres/tables.c \
	plugins/source/postgres/timeline.c

pkglib_LTLIBRARIES += plugins/source-postgres.la
plugins_source_postgres_la_SOURCES =
plugins_source_postgres_la_LIBADD = plugins/libpostgres.la
plugins_source_postgres_la_LDFLAGS = $(plugin_ldflags)
endif

if SINK_CLICKHOUSE
pkglib_LTLIBRARIES += plugins/sink-clickhouse.la
plugins_sink_clickhouse_la_CPPFLAGS = $(plugin_cppflags) $(SINK_CLICKHOUSE_CFLAGS) $(XXHASH_CFLAGS)
plugins_sink_clickhouse_la_LIBADD = libtrueup.la $(SINK_CLICKHOUSE_LIBS) $(XXHASH_LIBS)
plugins_sink_clickhouse_la_LDFLAGS = $(plugin_ldflags)
plugins_sink_clickhouse_la_SOURCES = \
	plugins/common/http/body.c \
	plugins/common/http/client.c \
	plugins/common/http/client.h \
	plugins/sink/clickhouse/alter.c \
	plugins/sink/clickhouse/ddl.c \
	plugins/sink/clickhouse/ddl.h \
	plugins/sink/clickhouse/digest.c \
	plugins/sink/clickhouse/embedded.c \
	plugins/sink/clickhouse/fetch.c \
	plugins/sink/clickhouse/frozen.c \
	plugins/sink/clickhouse/glance.c \
	plugins/sink/clickhouse/layout.c \
	plugins/sink/clickhouse/names.c \
	plugins/sink/clickhouse/native.c \
	plugins/sink/clickhouse/order.c \
	plugins/sink/clickhouse/plugin.c \
	plugins/sink/clickhouse/remote.c \
	plugins/sink/clickhouse/session.c \
	plugins/sink/clickhouse/shadow.c \
	plugins/sink/clickhouse/sink.h \
	plugins/sink/clickhouse/sql.c \
	plugins/sink/clickhouse/sql.h \
	plugins/sink/clickhouse/state.c \
	plugins/sink/clickhouse/table.c \
	plugins/sink/clickhouse/transport.c \
	plugins/sink/clickhouse/transport.h \
	plugins/sink/clickhouse/types.c \
	plugins/sink/clickhouse/types.h
endif

if SINK_JSONL
pkglib_LTLIBRARIES += plugins/sink-jsonl.la
plugins_sink_jsonl_la_SOURCES = plugins/sink/jsonl/plugin.c
plugins_sink_jsonl_la_LIBADD = libtrueup.la
plugins_sink_jsonl_la_LDFLAGS = $(plugin_ldflags)
endif

tally_sources = plugins/common/tally/tally.c plugins/common/tally/tally.h

if VERIFIER_CHECKSUM
pkglib_LTLIBRARIES += plugins/verifier-checksum.la
plugins_verifier_checksum_la_CPPFLAGS = $(plugin_cppflags) $(VERIFIER_CHECKSUM_CFLAGS) $(XXHASH_CFLAGS)
plugins_verifier_checksum_la_LIBADD = libtrueup.la $(VERIFIER_CHECKSUM_LIBS) $(XXHASH_LIBS)
plugins_verifier_checksum_la_LDFLAGS = $(plugin_ldflags)
plugins_verifier_checksum_la_SOURCES = $(tally_sources) \
	plugins/common/http/client.c \
	plugins/common/http/client.h \
	plugins/verifier/checksum/plugin.c
endif

if VERIFIER_AUTO_DIFF
pkglib_LTLIBRARIES += plugins/verifier-auto_diff.la
plugins_verifier_auto_diff_la_CPPFLAGS = $(plugin_cppflags) $(XXHASH_CFLAGS)
plugins_verifier_auto_diff_la_LIBADD = libtrueup.la $(XXHASH_LIBS)
plugins_verifier_auto_diff_la_LDFLAGS = $(plugin_ldflags)
plugins_verifier_auto_diff_la_SOURCES = $(tally_sources) \
	plugins/verifier/auto_diff/plugin.c \
	plugins/verifier/auto_diff/rows.c \
	plugins/verifier/auto_diff/rows.h
endif

# The plugins are linked again as they are installed, against the installed library.
install_plugins = install-pkglibLTLIBRARIES
$(install_plugins): install-libLTLIBRARIES

install-exec-local:
	if test -n '$(CHDB)'; then \
		$(MKDIR_P) '$(DESTDIR)$(pkglibdir)' && \
		$(INSTALL_DATA) '$(CHDB)' '$(DESTDIR)$(pkglibdir)/libchdb.so'; \
	fi

uninstall-local:
	rm -f '$(DESTDIR)$(pkglibdir)/libchdb.so'
