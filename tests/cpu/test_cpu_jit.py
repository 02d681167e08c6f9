"""LLVM is shared with the rest of the process."""

from process.child_process import run_script


def test_compiling_goes_on_after_numba_has_timed_its_passes():
    script = """
        import llvmlite.binding as llvm
        from parallelgpu_cpu import jit, target
        compiler, text = jit.compiler(target.chosen_target()), "define i64 @seven() {\\nret i64 7\\n}"
        llvm.set_time_passes(True)
        listing = compiler.assembly(jit.Module(text))
        llvm.report_and_reset_timings()
        llvm.set_time_passes(False)
        print(compiler.assembly(jit.Module(text)) == listing, "seven" in compiler.assembly(jit.Module(text, True)))
    """
    assert run_script("cpu", script) == "True True"


def test_a_child_that_is_forked_while_a_thread_is_in_llvm_can_compile():
    script = """
        import multiprocessing, threading, time, warnings
        import llvmlite.binding as llvm
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        inside = threading.Event()

        def stay_in_llvm():
            gpu.sum(4, lambda i: i)
            with llvm.ffi.lib._lock:
                inside.set()
                time.sleep(0.2)

        threading.Thread(target=stay_in_llvm).start()
        inside.wait()
        child = multiprocessing.get_context("fork").Process(target=lambda: print(gpu.sum(4, lambda i: i * i)))
        child.start()
        child.join(20)
        child.kill()
    """
    assert run_script("cpu", script, PARALLELGPU_CACHE="off") == "14"


def test_the_passes_that_a_loop_skips_still_run_for_others():
    script = '''
        import llvmlite.binding as llvm
        text = """define void @clear(ptr %to, i64 %count, i64 %step) {
        entry:
          br label %top
        top:
          %number = phi i64 [0, %entry], [%next, %top]
          %offset = mul i64 %number, %step
          %at = getelementptr i64, ptr %to, i64 %offset
          store i64 %number, ptr %at
          %next = add i64 %number, 1
          %more = icmp ult i64 %next, %count
          br i1 %more, label %top, label %done
        done:
          ret void
        }"""
        llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple("x86_64-unknown-linux-gnu").create_target_machine()
        from parallelgpu_cpu import jit, target
        ours = jit.compiler(target.TARGETS["avx2"]).assembly(jit.Module(text, has_lanes=True))
        print("imul" in ours, "imul" in machine.emit_assembly(llvm.parse_assembly(text)))
    '''
    assert run_script("cpu", script) == "True False"
