cmake_minimum_required(VERSION 3.22)
project(Tensorgraft VERSION 0.1.0 LANGUAGES C CXX) # FindHDF5 needs C

option(TENSORGRAFT_GUI "Build the window" ON)
option(TENSORGRAFT_COMPUTE "Build the LibTorch module" ON)
option(TENSORGRAFT_TESTS "Build the tests" ON)
option(TENSORGRAFT_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(TENSORGRAFT_WERROR "Treat compiler warnings as errors" OFF)

include(packaging/cmake/Toolchain.cmake)

add_subdirectory(core)
if(TENSORGRAFT_GUI)
    add_subdirectory(widgets)
endif()
add_subdirectory(app)
if(TENSORGRAFT_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(TENSORGRAFT_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
