# A few lines over CMake. Each target first fetches what it lacks: see docs/setup.md.
PREFIX ?= /usr/local
WITH_DEPS = third_party/with-deps
.PHONY: all demo test test-tritons test-torch generate sanitize fuzz lint bench bench-production gpu-bench gpu-kit wheel test-wheel test-arm test-arm-runtime install clean
.NOTPARALLEL:

all:
	@third_party/setup.sh
	@$(if $(CMAKE_FLAGS),,test -f build/build.ninja -o -f build/Makefile ||) $(WITH_DEPS) cmake -G Ninja -B build $(CMAKE_FLAGS)
	@$(WITH_DEPS) cmake --build build

demo: all
	@third_party/setup.sh demo
	@$(WITH_DEPS) python examples/demo.py

test: all
	@third_party/setup.sh test
	@$(WITH_DEPS) ctest --test-dir build --output-on-failure --no-tests=error
	@$(WITH_DEPS) lit --succinct --verbose test/lit
	@$(WITH_DEPS) pytest --quiet --numprocesses auto

# `make test` has run all of these under Triton 3.6, and `make test-wheel` does so under the newest.
test-tritons: all
	@third_party/setup.sh test tritons
	@for release in 3.7 3.8 3.9; do echo "Triton $$release"; \
	  PYTHONPATH=.ci $(WITH_DEPS) --triton $$release pytest --quiet --numprocesses auto -p sample --most-cases 2 \
	    test/python/test_plugin.py test/python/test_device.py test/python/test_explain.py test/python/test_distinct.py \
	    test/python/test_gluon.py || exit; \
	done
	@$(WITH_DEPS) --triton newest pytest --quiet --numprocesses auto test/kernels/test_rubin.py::TestTritonsPtx \
	  test/cli/test_every_target.py::test_no_tool_knows_another_target

test-torch: all
	@third_party/setup.sh torch tritons
	@$(WITH_DEPS) --torch pytest --quiet test/python/pytorch/test_torch.py
	@$(WITH_DEPS) --torch --triton newest pytest --quiet --numprocesses auto test/python/pytorch

generate: all
	@third_party/setup.sh test
	@PYTHONPATH=test $(WITH_DEPS) python -m generator $(or $(SEEDS),0 10000)

sanitize: all
	@third_party/setup.sh test sanitize
	@$(WITH_DEPS) .ci/sanitize

fuzz: all
	@third_party/setup.sh test sanitize
	@$(WITH_DEPS) .ci/instrument address dotptx-fuzz
	@$(WITH_DEPS) python test/fuzz/fuzz.py $(FUZZ)

lint: all
	@third_party/setup.sh test lint
	@$(WITH_DEPS) .ci/lint

bench: all
	@third_party/setup.sh test bench
	@$(WITH_DEPS) python bench/bench.py --json build/bench.json --plot build/bench.png $(if $(BESIDE),--beside $(BESIDE))
	@DOTPTX_CACHE_DIR=build/bench-cache DOTPTX_CACHE_SIZE=16M build/test/api/library examples/matmul.ttir
	@$(WITH_DEPS) python bench/jit.py
	@if build/bin/dotptx targets --arch native >/dev/null 2>&1; then \
	  $(WITH_DEPS) python bench/gpu/prebuild.py build/gpu-bench --arch native && python3 build/gpu-bench/throughput.py; \
	else echo "There is no GPU, so no throughput; 'make gpu-bench' prepares that part for another machine."; fi

bench-production: all
	@third_party/setup.sh test bench production
	@$(WITH_DEPS) --triton newest python bench/production/production.py --json build/production.json --plot build/production.png $(OPTIONS)

gpu-bench: all
	@third_party/setup.sh test bench
	@$(WITH_DEPS) python bench/gpu/prebuild.py build/gpu-bench --arch $(or $(ARCH),90) $(if $(TRITON),--triton $(TRITON))

gpu-kit: all
	@third_party/setup.sh demo
	@$(WITH_DEPS) python test/gpu/make_kit.py build/dotptx-gpu-kit.tar.gz

wheel: $(if $(REUSE),all)
	@third_party/setup.sh wheel
	@$(WITH_DEPS) .ci/wheel

test-wheel: wheel
	@$(WITH_DEPS) python test/python/check_wheel.py build/dist/*.whl $(CHECKS)

test-arm-runtime: all
	@third_party/setup.sh cross
	@$(WITH_DEPS) .ci/arm-runtime

test-arm: all
	@third_party/setup.sh test arm
	@.ci/arm

install: all
	@$(WITH_DEPS) cmake --install build --strip --prefix "$(PREFIX)"

clean:
	rm -rf build
