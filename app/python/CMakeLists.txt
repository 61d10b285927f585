if(NOT SKBUILD)
    set(Python_EXECUTABLE ${TENSORGRAFT_VENV}/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The package is an installation of its own, with bin, lib and share. Here those are the build's.
set(package ${PROJECT_BINARY_DIR}/python/tensorgraft)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# A domain of its own keeps its translation of exceptions from other extensions.
nanobind_add_module(tensorgraft-python NB_DOMAIN tensorgraft NB_SUPPRESS_WARNINGS PROTECT_STACK NOSTRIP ${sources})
set_target_properties(tensorgraft-python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(tensorgraft-python PRIVATE tensorgraft-core)
target_link_options(tensorgraft-python PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
add_dependencies(tensorgraft-python tensorgraft) # its helper process
get_directory_property(targets BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^nanobind")
set_property(TARGET ${targets} APPEND PROPERTY COMPILE_OPTIONS -w)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py tensorgraft/*.py* tensorgraft/py.typed)
foreach(name IN LISTS modules)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${PROJECT_BINARY_DIR}/python/${name} SYMBOLIC)
    get_filename_component(folder ./${name} DIRECTORY)
    install(FILES ${name} DESTINATION ${folder} COMPONENT python EXCLUDE_FROM_ALL)
endforeach()
foreach(name IN ITEMS bin lib share)
    file(CREATE_LINK ../../${name} ${package}/${name} SYMBOLIC)
endforeach()

# What a wheel holds: `cmake --install --component python`.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tensorgraft-python DESTINATION tensorgraft ${in_wheel})
install(TARGETS tensorgraft DESTINATION tensorgraft/bin ${in_wheel})
if(TENSORGRAFT_COMPUTE)
    install(TARGETS tensorgraft-compute DESTINATION tensorgraft/lib/tensorgraft ${in_wheel})
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/resources/ DESTINATION tensorgraft/share/tensorgraft ${in_wheel}
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION tensorgraft/share/doc/tensorgraft ${in_wheel})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/packaging/NOTICE
        DESTINATION tensorgraft/share/doc/tensorgraft ${in_wheel})
