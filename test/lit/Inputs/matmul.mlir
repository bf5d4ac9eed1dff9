// C = A @ B over %k dense, aligned 128x64 and 64x128 tiles.
!a = tensor<128x64x!tt.ptr<f16>>
!b = tensor<64x128x!tt.ptr<f16>>
!c = tensor<128x128x!tt.ptr<f32>>
tt.func public @matmul(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %b: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                       %c: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %k: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : tensor<128x128xf32>
  %step = arith.constant dense<8192> : tensor<8192xi32>
  %flat = tt.make_range {start = 0 : i32, end = 8192 : i32} : tensor<8192xi32>
  %a_base = tt.splat %a : !tt.ptr<f16> -> tensor<8192x!tt.ptr<f16>>
  %b_base = tt.splat %b : !tt.ptr<f16> -> tensor<8192x!tt.ptr<f16>>
  %sum:2 = scf.for %i = %zero to %k step %one iter_args(%acc = %zeros, %at = %flat)
      -> (tensor<128x128xf32>, tensor<8192xi32>) : i32 {
    %a_line = tt.addptr %a_base, %at : tensor<8192x!tt.ptr<f16>>, tensor<8192xi32>
    %b_line = tt.addptr %b_base, %at : tensor<8192x!tt.ptr<f16>>, tensor<8192xi32>
    %a_tile = tt.reshape %a_line : tensor<8192x!tt.ptr<f16>> -> !a
    %b_tile = tt.reshape %b_line : tensor<8192x!tt.ptr<f16>> -> !b
    %x = tt.load %a_tile : !a
    %y = tt.load %b_tile : !b
    %next = tt.dot %x, %y, %acc : tensor<128x64xf16> * tensor<64x128xf16> -> tensor<128x128xf32>
    %further = arith.addi %at, %step : tensor<8192xi32>
    scf.yield %next, %further : tensor<128x128xf32>, tensor<8192xi32>
  }
  %c_flat = tt.make_range {start = 0 : i32, end = 16384 : i32} : tensor<16384xi32>
  %c_base = tt.splat %c : !tt.ptr<f32> -> tensor<16384x!tt.ptr<f32>>
  %c_line = tt.addptr %c_base, %c_flat : tensor<16384x!tt.ptr<f32>>, tensor<16384xi32>
  %c_tile = tt.reshape %c_line : tensor<16384x!tt.ptr<f32>> -> !c
  tt.store %c_tile, %sum#0 : !c
  tt.return
}
