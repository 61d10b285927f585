# Torch's own CMake package is not used: for a CUDA build it demands the CUDA toolkit.
set(TORCH_ROOT "$ENV{TORCH_ROOT}" CACHE PATH "A LibTorch folder, or the `torch` folder of a wheel")
set(torch_root ${TORCH_ROOT})
if(NOT torch_root)
    file(GLOB torch_root ${TENSORGRAFT_VENV}/lib/python3*/site-packages/torch)
endif()
if(NOT EXISTS ${torch_root}/lib/libtorch_cpu.so)
    message(FATAL_ERROR "LibTorch is neither in TORCH_ROOT ('${TORCH_ROOT}') nor in ${TENSORGRAFT_VENV}. "
                        "Run ./dev build, set TORCH_ROOT, or set TENSORGRAFT_COMPUTE to OFF.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tensorgraft-compute MODULE ${sources})
get_filename_component(source_root ../../.. ABSOLUTE) # tests/compute/parity builds this folder by itself
target_include_directories(tensorgraft-compute PRIVATE ${source_root})
target_include_directories(tensorgraft-compute SYSTEM
    PRIVATE ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
target_link_libraries(tensorgraft-compute
    PRIVATE ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so ${CMAKE_DL_LIBS})
# Clang links a sanitizer's runtime into the program alone.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
    target_link_options(tensorgraft-compute PRIVATE -Wl,--no-undefined)
endif()
set_target_properties(tensorgraft-compute PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# Whatever links the core may load the module.
if(TARGET tensorgraft-core)
    add_dependencies(tensorgraft-core tensorgraft-compute)
endif()
