# What an installed copy has besides the program, and the recipes of the packages.
EXTRA_DIST += \
	packaging/completion.bash \
	packaging/debian \
	packaging/man \
	packaging/sysusers.conf \
	packaging/trueup-fetch-clickhouse.in \
	packaging/trueup.spec \
	packaging/trueup@.service.in

fill_in = $(MKDIR_P) packaging && \
	sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@pkglibdir[@]|$(pkglibdir)|g' $(srcdir)/$@.in >$@

bin_SCRIPTS = packaging/trueup-fetch-clickhouse
packaging/trueup-fetch-clickhouse: packaging/trueup-fetch-clickhouse.in Makefile
	$(AM_V_GEN)$(fill_in) && chmod +x $@

packaging/trueup@.service: packaging/trueup@.service.in Makefile
	$(AM_V_GEN)$(fill_in)

# These two are installed under other names than they have here.
packaging/trueup.conf: packaging/sysusers.conf
	$(AM_V_GEN)$(MKDIR_P) packaging && cat $(srcdir)/packaging/sysusers.conf >$@
packaging/trueup: packaging/completion.bash
	$(AM_V_GEN)$(MKDIR_P) packaging && cat $(srcdir)/packaging/completion.bash >$@

if SYSTEMD
systemdsystemunit_DATA = packaging/trueup@.service
sysusersdir = $(prefix)/lib/sysusers.d
sysusers_DATA = packaging/trueup.conf
endif

completionsdir = $(datadir)/bash-completion/completions
completions_DATA = packaging/trueup

# The man pages are made of the manual and of the program's own help, so they cannot fall behind.
if MAN_PAGES
nodist_man_MANS = packaging/trueup.1 packaging/trueup-fetch-clickhouse.1 packaging/trueup.yaml.5 \
	packaging/trueup@.service.8
$(nodist_man_MANS): packaging/man/page packaging/man/prepare.sed Makefile
endif
man_page = $(MKDIR_P) packaging && LOWDOWN='$(LOWDOWN)' $(srcdir)/packaging/man/page $@ $(VERSION) '$(docdir)'

packaging/trueup.1: trueup$(EXEEXT) docs/commands.md
	$(AM_V_GEN)SYNOPSIS=$$(./trueup --help) && export SYNOPSIS && \
		$(man_page) 'keep a warehouse equal to a live database' $(srcdir)/docs/commands.md
packaging/trueup-fetch-clickhouse.1: packaging/man/fetch-clickhouse.md
	$(AM_V_GEN)$(man_page) 'install embedded ClickHouse' $(srcdir)/packaging/man/fetch-clickhouse.md
packaging/trueup.yaml.5: docs/configuration.md docs/options.md
	$(AM_V_GEN)$(man_page) 'the configuration of a pipeline' $(srcdir)/docs/configuration.md $(srcdir)/docs/options.md
packaging/trueup@.service.8: docs/service.md
	$(AM_V_GEN)$(man_page) 'run a pipeline as a service' $(srcdir)/docs/service.md

MOSTLYCLEANFILES += $(bin_SCRIPTS) $(nodist_man_MANS) packaging/trueup packaging/trueup.conf \
	packaging/trueup@.service

# The manual keeps its layout, so that its links hold.
manual_files = cd $(srcdir) && find README.md CHANGELOG.md CONTRIBUTING.md docs etc -type f ! -name '.*' ! -name '*~'

install-data-local:
	for file in $$($(manual_files)); do \
		$(MKDIR_P) "$(DESTDIR)$(docdir)/$$(dirname $$file)" && \
		$(INSTALL_DATA) $(srcdir)/$$file "$(DESTDIR)$(docdir)/$$file" || exit; \
	done

uninstall-hook:
	for file in $$($(manual_files)); do rm -f "$(DESTDIR)$(docdir)/$$file"; done

if HAVE_CMOCKA
test_programs += tests/bin/instance
tests_bin_instance_SOURCES = tests/unit/test_instance.c
tests_bin_instance_CPPFLAGS = $(test_cppflags)
tests_bin_instance_LDADD = tests/libsupport.la libcore.la

test_programs += tests/bin/notify
tests_bin_notify_SOURCES = tests/program/test_notify.c
tests_bin_notify_CPPFLAGS = $(test_cppflags)
tests_bin_notify_LDADD = tests/libsupport.la

test_programs += tests/bin/shipped
tests_bin_shipped_SOURCES = tests/program/test_shipped.c
tests_bin_shipped_CPPFLAGS = $(test_cppflags)
tests_bin_shipped_LDADD = tests/libsupport.la
endif
