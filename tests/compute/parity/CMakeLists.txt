# The LibTorch module and its parity check alone. run.cmake builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(TensorgraftParity LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
enable_testing()
add_subdirectory(../../../core/compute/torch module)
include(check.cmake)
