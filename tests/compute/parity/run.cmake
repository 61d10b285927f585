# cmake -P tests/compute/parity/run.cmake
#
# Builds the LibTorch module into build-parity/ and compares its results on the CPU and on a GPU. LibTorch is
# that of TORCH_ROOT, or else of the torch that `python3` imports.
cmake_minimum_required(VERSION 3.22)

set(torch_root $ENV{TORCH_ROOT})
if(NOT torch_root)
    execute_process(
        COMMAND python3 -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
        OUTPUT_VARIABLE torch_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT torch_root)
    message(FATAL_ERROR "python3 has no torch. Install it, or set TORCH_ROOT to the `torch` folder of a wheel.")
endif()

get_filename_component(build ${CMAKE_CURRENT_LIST_DIR}/../../../build-parity ABSOLUTE)
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
execute_process(COMMAND ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${build} -DTORCH_ROOT=${torch_root}
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_COMMAND} --build ${build} --parallel ${cores} COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_CTEST_COMMAND} --test-dir ${build} --verbose COMMAND_ERROR_IS_FATAL ANY)
