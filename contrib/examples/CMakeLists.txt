# Builds the examples against an installed Faro:
#     cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build

cmake_minimum_required(VERSION 3.13)
project(faro_examples C)

set(CMAKE_C_STANDARD 11)
find_package(faro REQUIRED)

foreach(program shuffle engine counting_exchange table ticket bfs kmer_count)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE faro::faro)
endforeach()
