# On Debian these need libpmem-dev and libpmemobj-dev. -g gives the reports their source lines.
CFLAGS ?= -O2 -g -Wall -Wextra
CPPFLAGS += -I../crashgen/record/include

all: journal stack
journal: LDLIBS = -lpmem
stack: LDLIBS = -lpmemobj -pthread
# Not among `all`, since it needs libleveldb-dev.
notes: LDLIBS = -lleveldb

.PHONY: all
