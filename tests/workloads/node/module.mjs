export async function fromModule(work) {
  await null;
  return work(3000000); // after await
}
