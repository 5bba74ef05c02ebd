// One thread for each index below count(), which does run(index).

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) thread: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let index = thread.y * groups.x * 64u + thread.x;
    if index < count() {
        run(index);
    }
}
