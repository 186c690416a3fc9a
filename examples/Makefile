# On Debian these need libpmem-dev and libpmemobj-dev. -g gives the reports their source lines.
CFLAGS ?= -O2 -g -Wall -Wextra
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
CPPFLAGS += -I$(HERE)../crashgen/recorders/include
vpath %.c $(HERE)

all: journal stack
journal: LDLIBS = -lpmem
stack: LDLIBS = -lpmemobj -pthread

.PHONY: all
