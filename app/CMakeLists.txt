find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(tensorgraft-commands OBJECT ${sources})
target_link_libraries(tensorgraft-commands PUBLIC tensorgraft-core PRIVATE CLI11::CLI11)

add_executable(tensorgraft cli/main.cpp)
target_link_libraries(tensorgraft PRIVATE tensorgraft-commands tensorgraft-allocator)

# All that `./dev run` needs.
add_custom_target(tensorgraft-programs DEPENDS tensorgraft)
if(TENSORGRAFT_COMPUTE)
    add_dependencies(tensorgraft-programs tensorgraft-compute)
endif()
if(TENSORGRAFT_GUI)
    add_subdirectory(gui)
    add_dependencies(tensorgraft-programs tensorgraft-gui)
endif()

add_subdirectory(library)
add_subdirectory(manual)
if(TENSORGRAFT_PYTHON)
    add_subdirectory(python)
endif()
