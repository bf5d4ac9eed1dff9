# A user's script, as the manual of this release has it. It runs in a copy of this folder, beside x.npy and y.npy.
# What it wrote under that release is in stored/, with each path of a tool or a cache replaced by "PATH".
set -e
dotptx targets --arch 90,12.0a --json >targets.json
dotptx explain matmul.ttir --arch 75,90,sm_100 --json >explanation.json
dotptx doctor --json >doctor.json
dotptx inspect stored/scale.fatbin --arch 70,80,90,130 --json >fatbin.inspection.json
dotptx inspect stored/scale.cubin --arch=90 --require optimal --json >cubin.inspection.json
dotptx inspect stored/scale.ptx --arch 80 --json >ptx.inspection.json

dotptx compile scale.ttir --arch 90 -o scale.cubin --metadata cubin.metadata.json
dotptx compile scale.ttir --arch sm_80,sm_90 --emit fatbin -o scale.fatbin --metadata fatbin.metadata.json
dotptx compile - --arch SM_80 --emit c --name scale --header launcher.h -o - <scale.ttir >launcher.c
dotptx compile --arch 80 --num-warps 8 --num-stages 2 --max-registers 128 --kernel matmul matmul.ttir --strict --force-mma 2 \
  --forbid-mma 1,3 --enable prefetch-fragments --disable overlap-mma --no-fp-fusion --no-line-info --no-cache >matmul.ptx
dotptx compile stored/scale.ptx --emit cubin --relocatable --line-info --no-optimize --ptxas-flag -v --provider ptxas \
  --assembler-timeout 100 --fail-on-spill --log log.txt -o part.cubin
dotptx link part.cubin --arch 80 -o linked.cubin --metadata link.metadata.json

dotptx run scale.ttir --arch 90 --grid 1,1 --out from-ttir --profile-json profile.json --device emulator --schedule mixed \
  --seed 3 --max-steps 100000 --threads 1 --waive none -- x.npy 1 0x20 32 1 y.npy -3
dotptx run stored/scale.fatbin --grid 1 --out from-newest-image -- x.npy 1 32 32 1 y.npy -3
dotptx run stored/scale.fatbin --arch 80 --grid 1 --out from-older-image -- x.npy 1 32 32 1 y.npy -3
dotptx run stored/scale.ptx --grid 1 --block 128 --shared-bytes 0 --out from-ptx --no-checks -- x.npy 1 32 32 1 y.npy -3 null null

dotptx-opt --select-mma=compute-capability=120 matmul.ttir >selected.mlir
