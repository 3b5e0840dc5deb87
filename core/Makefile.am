pkginclude_HEADERS = \
	core/include/trueup/arena.h \
	core/include/trueup/base.h \
	core/include/trueup/batch.h \
	core/include/trueup/buffer.h \
	core/include/trueup/change.h \
	core/include/trueup/json.h \
	core/include/trueup/map.h \
	core/include/trueup/option.h \
	core/include/trueup/parser.h \
	core/include/trueup/plugin.h \
	core/include/trueup/reader.h \
	core/include/trueup/schema.h \
	core/include/trueup/sink.h \
	core/include/trueup/source.h \
	core/include/trueup/transform.h \
	core/include/trueup/trueup.h \
	core/include/trueup/value.h \
	core/include/trueup/verifier.h

lib_LTLIBRARIES = libtrueup.la
libtrueup_la_SOURCES = \
	core/lib/arena.c \
	core/lib/base.c \
	core/lib/batch.c \
	core/lib/base64.c \
	core/lib/buffer.c \
	core/lib/canonical.c \
	core/lib/cast.c \
	core/lib/exact.c \
	core/lib/host.c \
	core/lib/json.c \
	core/lib/map.c \
	core/lib/moment.c \
	core/lib/number.c \
	core/lib/scalar.h \
	core/lib/schema.c \
	core/lib/type.c \
	core/lib/unicode.c \
	core/lib/unicode.h \
	core/lib/units.c \
	core/lib/value_parse.c \
	core/lib/value_print.c \
	core/lib/vector.c \
	core/lib/vector.h
libtrueup_la_CPPFLAGS = $(AM_CPPFLAGS) $(XXHASH_CFLAGS)
libtrueup_la_LIBADD = -lm $(XXHASH_LIBS)
libtrueup_la_LDFLAGS = -version-info 1:0:0 -Wl,--version-script=$(srcdir)/core/lib/libtrueup.map
EXTRA_libtrueup_la_DEPENDENCIES = core/lib/libtrueup.map
EXTRA_DIST += core/lib/libtrueup.map core/engine/README.md
EXTRA_DIST += core/cli/README.md core/control/README.md core/daemon/README.md core/loader/README.md
EXTRA_DIST += core/config/README.md core/lib/README.md

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = core/lib/trueup.pc

core_cppflags = $(AM_CPPFLAGS) -I$(srcdir)/core \
	$(YAML_CFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS) $(MHD_CFLAGS)

# All of the program but its command line, so that tests can link it too.
noinst_LTLIBRARIES = libcore.la
libcore_la_CPPFLAGS = $(core_cppflags)
libcore_la_LIBADD = libtrueup.la $(YAML_LIBS) $(JANSSON_LIBS) $(XXHASH_LIBS) $(MHD_LIBS)
libcore_la_SOURCES = \
	core/config/config.c \
	core/config/config.h \
	core/config/fingerprint.c \
	core/config/fingerprint.h \
	core/config/options.c \
	core/config/patterns.c \
	core/config/reading.h \
	core/config/selection.c \
	core/config/selection.h \
	core/config/service.c \
	core/config/service.h \
	core/config/yaml.c \
	core/control/client.c \
	core/control/control.h \
	core/control/clients.c \
	core/control/clients.h \
	core/control/guest.c \
	core/control/guest.h \
	core/control/routes.c \
	core/control/routes.h \
	core/control/server.c \
	core/engine/book.c \
	core/engine/book.h \
	core/engine/check.c \
	core/engine/checkpoints.c \
	core/engine/checkpoints.h \
	core/engine/commit.c \
	core/engine/copy.c \
	core/engine/deliver.c \
	core/engine/diff.c \
	core/engine/drift.c \
	core/engine/echo.c \
	core/engine/echo.h \
	core/engine/dropped.c \
	core/engine/durability.c \
	core/engine/durability.h \
	core/engine/evolve.c \
	core/engine/finish.c \
	core/engine/handle.c \
	core/engine/handle.h \
	core/engine/hold.c \
	core/engine/hold.h \
	core/engine/intake.c \
	core/engine/inventory.c \
	core/engine/inventory.h \
	core/engine/journal.c \
	core/engine/journal.h \
	core/engine/lag.c \
	core/engine/lag.h \
	core/engine/limits.c \
	core/engine/limits.h \
	core/engine/lineage.c \
	core/engine/lineage.h \
	core/engine/lineage_rules.c \
	core/engine/load.c \
	core/engine/moves.c \
	core/engine/moves.h \
	core/engine/output.c \
	core/engine/pause_file.c \
	core/engine/pipeline.c \
	core/engine/pipeline.h \
	core/engine/plan.c \
	core/engine/preserve.c \
	core/engine/preserve.h \
	core/engine/preview.c \
	core/engine/queue.c \
	core/engine/queue.h \
	core/engine/records.c \
	core/engine/renewal.c \
	core/engine/requests.c \
	core/engine/retention.c \
	core/engine/rewind.c \
	core/engine/session.c \
	core/engine/session.h \
	core/engine/settle.c \
	core/engine/setup.c \
	core/engine/share.c \
	core/engine/shape.c \
	core/engine/shape.h \
	core/engine/soundness.c \
	core/engine/soundness.h \
	core/engine/state.c \
	core/engine/state.h \
	core/engine/state_file.c \
	core/engine/status.c \
	core/engine/stream.c \
	core/engine/survey.c \
	core/engine/table.c \
	core/engine/table.h \
	core/engine/tally.c \
	core/engine/tally.h \
	core/engine/translate.c \
	core/engine/upgrade.c \
	core/engine/verdict.c \
	core/engine/verified.c \
	core/engine/verified.h \
	core/engine/worker.c \
	core/engine/worker.h \
	core/engine/writer.c \
	core/engine/yield.c \
	core/engine/yield.h \
	core/loader/loader.c \
	core/loader/loader.h \
	core/runtime/faults.c \
	core/runtime/faults.h \
	core/runtime/files.c \
	core/runtime/files.h \
	core/runtime/lock.c \
	core/runtime/lock.h \
	core/runtime/platform.h \
	core/runtime/posix.c \
	core/runtime/pulse.c \
	core/runtime/pulse.h \
	core/runtime/thread.c \
	core/runtime/thread.h \
	core/stages/chosen_types.c \
	core/stages/exact.c \
	core/stages/exact.h \
	core/stages/exclude.c \
	core/stages/fields.c \
	core/stages/fill.c \
	core/stages/identity.c \
	core/stages/keys.c \
	core/stages/stages.h \
	core/stages/stand_ins.c \
	core/stages/stand_ins.h \
	core/stages/unknown.c \
	core/util/json.c \
	core/util/json.h \
	core/util/log.c \
	core/util/log.h \
	core/util/text.c \
	core/util/text.h \
	core/verify/compare.c \
	core/verify/json_values.c \
	core/verify/normal.c \
	core/verify/point.c \
	core/verify/readback.c \
	core/verify/reads.c \
	core/verify/repair.c \
	core/verify/report.c \
	core/verify/rounds.c \
	core/verify/run.c \
	core/verify/schedule.c \
	core/verify/subjects.c \
	core/verify/verification.h \
	core/verify/verify.h

bin_PROGRAMS = trueup
trueup_CPPFLAGS = $(core_cppflags)
trueup_LDADD = libcore.la
trueup_SOURCES = \
	core/cli/check.c \
	core/cli/cli.h \
	core/cli/common.c \
	core/cli/ddl.c \
	core/cli/drop.c \
	core/cli/init.c \
	core/cli/main.c \
	core/cli/operate.c \
	core/cli/plugins.c \
	core/cli/run.c \
	core/cli/status.c \
	core/cli/verify.c
