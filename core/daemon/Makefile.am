libcore_la_SOURCES += \
	core/daemon/instance.c \
	core/daemon/instance.h \
	core/daemon/notify.c \
	core/daemon/notify.h
