# The agent and the guest's target, with a process of this machine in place of the guest.
add_executable(toy-agent toy_agent.cpp)
target_link_libraries(toy-agent PRIVATE crashgen_agent)
add_library(toy-preload MODULE toy_preload.c)

add_executable(agent-test agent_test.cpp fsck_test.cpp library_test.cpp volume_test.cpp
               ${PROJECT_SOURCE_DIR}/crashgen/targets/guest/inside/leftovers.cpp)
target_compile_options(agent-test PRIVATE -O0) # Most of the time would go to compiling them.
target_include_directories(agent-test PRIVATE ../fs)
target_compile_definitions(agent-test PRIVATE "TOY_AGENT=\"$<TARGET_FILE:toy-agent>\""
                           "TOY_PRELOAD=\"$<TARGET_FILE:toy-preload>\"")
target_link_libraries(agent-test PRIVATE crashgen_guest crashgen_generator GTest::gtest_main)
add_dependencies(agent-test toy-agent toy-preload)
gtest_discover_tests(agent-test TEST_PREFIX agent. DISCOVERY_MODE PRE_TEST)
