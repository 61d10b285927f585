find_package(Qt6 REQUIRED COMPONENTS Test)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tensorgraft-test-support STATIC ${support_sources})
target_link_libraries(tensorgraft-test-support PUBLIC tensorgraft-core Qt6::Test)

# One Qt Test program for each *_test.cpp in a folder, labelled with the folder's name.
function(add_qt_tests folder)
    file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*_test.cpp)
    add_custom_target(${folder}-tests)
    foreach(source IN LISTS sources)
        get_filename_component(name ${source} NAME_WE)
        add_executable(${name} ${source})
        qt_generate_moc(${source} ${CMAKE_CURRENT_BINARY_DIR}/${name}.moc TARGET ${name})
        target_sources(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.moc)
        target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
        target_link_libraries(${name} PRIVATE tensorgraft-test-support ${ARGN})
        add_dependencies(${folder}-tests ${name})
        add_test(NAME ${name} COMMAND ${name} -silent)
        set_tests_properties(${name} PROPERTIES LABELS ${folder} ENVIRONMENT QT_QPA_PLATFORM=offscreen)
    endforeach()
endfunction()

add_qt_tests(core)
add_executable(save_in_place_tool core/save_in_place_tool.cpp)
target_link_libraries(save_in_place_tool PRIVATE tensorgraft-core)
if(TENSORGRAFT_COMPUTE)
    add_dependencies(core-tests tensorgraft-compute)
endif()
add_qt_tests(library tensorgraft-library)
add_subdirectory(compute)
if(TENSORGRAFT_GUI)
    add_subdirectory(widgets)
endif()

add_test(NAME real_libraries COMMAND ${TENSORGRAFT_VENV}/bin/python -m pytest -q -n logical --maxprocesses 4 --dist loadfile
                 -m "not large and not published and not peers and not wheel"
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(real_libraries PROPERTIES LABELS python TIMEOUT 2400
                     ENVIRONMENT TENSORGRAFT_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
