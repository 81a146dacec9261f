raddle_precompiled_header(raddle_pass_headers compiler/precompiled.h LINK raddle_sched)

# Each part includes only those before it.
foreach(part IN ITEMS target analysis frontend interpreter model passes gradient lowering driver
                      explain jit search api)
  add_subdirectory(${part})
endforeach()
