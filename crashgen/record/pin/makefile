# SPDX-License-Identifier: MIT
# The harness runs this in a copy of this folder that also holds ../common, and sets PIN_ROOT and
# COMMON_FLAGS. See harness/ctfs_harness/recorders/pin.py.
CONFIG_ROOT := $(PIN_ROOT)/source/tools/Config
include $(CONFIG_ROOT)/makefile.config

COMMON := $(patsubst common/%.c,$(OBJDIR)%.o,$(wildcard common/*.c))

$(OBJDIR):
	mkdir -p $@

$(COMMON): $(OBJDIR)%.o: common/%.c | $(OBJDIR)
	$(CC) $(COMMON_FLAGS) -fPIC -c -o $@ $<

$(OBJDIR)pmtrace.o: pmtrace.cpp | $(OBJDIR)
	$(CXX) $(TOOL_CXXFLAGS) -I. -c -o $@ $<

# All of the tool but Pin's own libraries.
$(OBJDIR)whole.o: $(OBJDIR)pmtrace.o $(COMMON)
	$(CC) -r -nostdlib -o $@ $^

$(OBJDIR)pmtrace.so: $(OBJDIR)whole.o
	$(LINKER) $(TOOL_LDFLAGS) -o $@ $< $(TOOL_LPATHS) $(TOOL_LIBS)
