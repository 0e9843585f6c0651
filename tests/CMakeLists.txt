find_package(GTest REQUIRED)

# Tests are slow to compile and quick to run.
add_compile_options(-O1)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_include_directories(unit_tests PRIVATE .)
target_link_libraries(unit_tests PRIVATE moorage_engine GTest::gmock_main)

file(GLOB simulation_sources CONFIGURE_DEPENDS sim/*.cpp)
add_executable(simulation ${simulation_sources})
target_include_directories(simulation PRIVATE .)
target_link_libraries(simulation PRIVATE moorage_engine)
