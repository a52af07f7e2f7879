# "subgraph_conv/conv2d" for DPUCZDX8G_ISA1_B4096
LOAD 0001 0001 bank_id 8 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 29
LOAD 0001 0001 bank_id 9 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 53
LOAD 0001 0001 bank_id 10 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 77
LOAD 0001 0001 bank_id 11 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 101
LOAD 0001 0001 bank_id 12 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 125
LOAD 0001 0001 bank_id 13 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 149
LOAD 0001 0001 bank_id 14 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 173
LOAD 0001 0001 bank_id 15 bank_addr 0 jump_read 3 jump_write 1 pad_idx 1 channel 9 length 8 pad_start 3 pad_end 10 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 197
LOAD 0001 0001 bank_id 33 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 1 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 224
LOAD 0001 0001 bank_id 16 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 0
LOAD 0001 0001 bank_id 17 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 27
LOAD 0001 0001 bank_id 18 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 54
LOAD 0001 0001 bank_id 19 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 81
LOAD 0001 0001 bank_id 20 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 108
LOAD 0001 0001 bank_id 21 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 135
LOAD 0001 0001 bank_id 22 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 162
LOAD 0001 0101 bank_id 23 bank_addr 0 jump_read 9 jump_write 1 pad_idx 1 channel 9 length 3 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 189
LOAD 0001 0001 bank_id 33 bank_addr 1 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 1 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 320
CONVINIT 0100 0100 act_type 1 shift_cut 8 jump_read 1 stride_out 1 shift_bias 6 jump_read_endl 1 stride_h 1 kernel_h 3 valid_pixel_parallel 8 stride_offset_in 0 jump_write 1 stride_w 1 kernel_w 1 stride_offset_out 0 jump_write_endl 1
CONV 0101 1100 pad_left 0 pad_top 1 bank_addr_in 0 channel_group 1 pad_right 0 pad_bottom 1 bank_addr_out 8 length 8 bank_id_in 15 bank_addr_weights 0 bank_addr_in_1 0 bank_id_out 8 bank_addr_bias 0 channel_offset 7 bank_addr_in_3 0 bank_addr_in_2 0
LOAD 0001 1001 bank_id 32 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 9 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 240
ALUINIT 1000 1000 exec_mode 0 kernel_h 3 kernel_w 3 stride_h 1 stride_w 1 stride_offset_in 0 stride_offset_out 0 stride_out 1 channel_group 1 channel_offset 0 length 8 shift_prelu_p 0 act_type 0 shift_bias 0 shift_cut 6 shift_prelu_n 0 multi_factor 0 jump_read 1 jump_read_endl 1 jump_read_weights 1 jump_write 1 jump_write_endl 1
ALU 1101 1000 bank_id_out 0 bank_addr_out 16 pad_bottom 2 valid_pixel_parallel 4 bank_id_in 15 bank_addr_in 7 pad_top 1 pad_left 1 pad_right 1 bank_addr_in_1 7 kernel_d 1 bank_addr_weights 0 bank_addr_in_2 0 bank_addr_bias 1 bank_addr_in_3 0
ALU 1000 1000 bank_id_out 4 bank_addr_out 16 pad_bottom 1 valid_pixel_parallel 4 bank_id_in 11 bank_addr_in 7 pad_top 0 pad_left 1 pad_right 1 bank_addr_in_1 7 kernel_d 1 bank_addr_weights 0 bank_addr_in_2 0 bank_addr_bias 1 bank_addr_in_3 0
ELEWINIT 1000 1000 bank_id_in 8 share_pp 0 jump_bank 2 id 0 jump_read_endl 1 bank_addr_in 8 shift_read 0 jump_read 1
ELEWINIT 1000 1000 bank_id_in 0 share_pp 0 jump_bank 2 id 1 jump_read_endl 1 bank_addr_in 16 shift_read 1 jump_read 1
ELEW 1000 1000 bank_id_out 0 elew_type 0 act_type 0 length 8 valid_pixel_parallel 4 num 2 jump_write_endl 1 bank_addr_out 0 channel_group 1 shift_write 0 jump_write 1
ELEWINIT 1000 1000 bank_id_in 9 share_pp 0 jump_bank 2 id 0 jump_read_endl 1 bank_addr_in 8 shift_read 0 jump_read 1
ELEWINIT 1000 1000 bank_id_in 1 share_pp 0 jump_bank 2 id 1 jump_read_endl 1 bank_addr_in 16 shift_read 1 jump_read 1
ELEW 1000 1000 bank_id_out 0 elew_type 0 act_type 0 length 8 valid_pixel_parallel 4 num 2 jump_write_endl 1 bank_addr_out 8 channel_group 1 shift_write 0 jump_write 1
ALUINIT 1000 1000 exec_mode 3 kernel_h 2 kernel_w 2 stride_h 2 stride_w 2 stride_offset_in 0 stride_offset_out 0 stride_out 1 channel_group 1 channel_offset 0 length 4 shift_prelu_p 0 act_type 0 shift_bias 0 shift_cut 0 shift_prelu_n 0 multi_factor 0 jump_read 1 jump_read_endl 8 jump_read_weights 0 jump_write 1 jump_write_endl 1
ALU 1000 1010 bank_id_out 8 bank_addr_out 16 pad_bottom 1 valid_pixel_parallel 4 bank_id_in 0 bank_addr_in 0 pad_top 0 pad_left 0 pad_right 1 bank_addr_in_1 0 kernel_d 1 bank_addr_weights 0 bank_addr_in_2 0 bank_addr_bias 0 bank_addr_in_3 0
SAVE 1010 0000 bank_id 8 bank_addr 16 hp_id 0 argmax 0 jump_write 8 jump_read 1 channel 8 length 4 const_en 0 const_value 0 reg_id 3 ddr_addr 0
SAVE 0000 0010 bank_id 9 bank_addr 16 hp_id 1 argmax 0 jump_write 8 jump_read 1 channel 8 length 4 const_en 0 const_value 0 reg_id 3 ddr_addr 32
SAVE 0010 0000 bank_id 10 bank_addr 16 hp_id 0 argmax 0 jump_write 8 jump_read 1 channel 8 length 4 const_en 0 const_value 0 reg_id 3 ddr_addr 64
SAVE 0000 0010 bank_id 11 bank_addr 16 hp_id 1 argmax 0 jump_write 8 jump_read 1 channel 8 length 4 const_en 0 const_value 0 reg_id 3 ddr_addr 96
END 0010 0010
# "subgraph_y/transposed-conv2d" for DPUCZDX8G_ISA1_B4096
LOAD 0001 0001 bank_id 9 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 0
LOAD 0001 0001 bank_id 10 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 32
LOAD 0001 0001 bank_id 11 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 64
LOAD 0001 0001 bank_id 12 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 2 ddr_addr 96
LOAD 0001 0001 bank_id 33 bank_addr 0 jump_read 4 jump_write 1 pad_idx 1 channel 4 length 1 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 288
LOAD 0001 0001 bank_id 16 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 0
LOAD 0001 0001 bank_id 17 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 72
LOAD 0001 0001 bank_id 18 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 144
LOAD 0001 0101 bank_id 19 bank_addr 0 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 4 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 216
LOAD 0001 0001 bank_id 16 bank_addr 4 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 32
CONVINIT 0100 0100 act_type 0 shift_cut 7 jump_read 1 stride_out 1 shift_bias 0 jump_read_endl 1 stride_h 1 kernel_h 2 valid_pixel_parallel 5 stride_offset_in 0 jump_write 2 stride_w 1 kernel_w 2 stride_offset_out 0 jump_write_endl 1
CONV 0101 0100 pad_left 1 pad_top 1 bank_addr_in 2047 channel_group 1 pad_right 0 pad_bottom 0 bank_addr_out 0 length 5 bank_id_in 8 bank_addr_weights 0 bank_addr_in_1 0 bank_id_out 0 bank_addr_bias 0 channel_offset 8 bank_addr_in_3 0 bank_addr_in_2 0
LOAD 0001 0001 bank_id 17 bank_addr 4 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 104
LOAD 0001 0001 bank_id 18 bank_addr 4 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 176
LOAD 0001 0101 bank_id 19 bank_addr 4 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 248
LOAD 0001 0001 bank_id 16 bank_addr 6 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 48
CONVINIT 0100 0100 act_type 0 shift_cut 7 jump_read 1 stride_out 1 shift_bias 0 jump_read_endl 1 stride_h 1 kernel_h 2 valid_pixel_parallel 5 stride_offset_in 0 jump_write 2 stride_w 1 kernel_w 1 stride_offset_out 0 jump_write_endl 1
CONV 0101 0110 pad_left 0 pad_top 1 bank_addr_in 0 channel_group 1 pad_right 0 pad_bottom 0 bank_addr_out 1 length 4 bank_id_in 8 bank_addr_weights 4 bank_addr_in_1 0 bank_id_out 0 bank_addr_bias 0 channel_offset 8 bank_addr_in_3 0 bank_addr_in_2 0
LOAD 0001 0001 bank_id 17 bank_addr 6 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 120
LOAD 0001 0001 bank_id 18 bank_addr 6 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 192
LOAD 0001 0101 bank_id 19 bank_addr 6 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 2 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 264
SAVE 0110 0000 bank_id 0 bank_addr 0 hp_id 0 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 0
SAVE 0000 0010 bank_id 1 bank_addr 0 hp_id 1 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 72
LOAD 0001 0001 bank_id 16 bank_addr 8 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 1 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 64
CONVINIT 0100 0100 act_type 0 shift_cut 7 jump_read 1 stride_out 1 shift_bias 0 jump_read_endl 1 stride_h 1 kernel_h 1 valid_pixel_parallel 4 stride_offset_in 0 jump_write 2 stride_w 1 kernel_w 2 stride_offset_out 0 jump_write_endl 1
CONV 0101 0100 pad_left 1 pad_top 0 bank_addr_in 2047 channel_group 1 pad_right 0 pad_bottom 0 bank_addr_out 9 length 5 bank_id_in 9 bank_addr_weights 6 bank_addr_in_1 0 bank_id_out 0 bank_addr_bias 0 channel_offset 8 bank_addr_in_3 0 bank_addr_in_2 0
LOAD 0001 0001 bank_id 17 bank_addr 8 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 1 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 136
LOAD 0001 0001 bank_id 18 bank_addr 8 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 1 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 208
LOAD 0001 0101 bank_id 19 bank_addr 8 jump_read 8 jump_write 1 pad_idx 1 channel 8 length 1 pad_start 0 pad_end 0 mode_avg 0 broadcast 0 const_value 0 reg_id 0 ddr_addr 280
CONVINIT 0100 0100 act_type 0 shift_cut 7 jump_read 1 stride_out 1 shift_bias 0 jump_read_endl 1 stride_h 1 kernel_h 1 valid_pixel_parallel 4 stride_offset_in 0 jump_write 2 stride_w 1 kernel_w 1 stride_offset_out 0 jump_write_endl 1
CONV 0101 0110 pad_left 0 pad_top 0 bank_addr_in 0 channel_group 1 pad_right 0 pad_bottom 0 bank_addr_out 10 length 4 bank_id_in 9 bank_addr_weights 8 bank_addr_in_1 0 bank_id_out 0 bank_addr_bias 0 channel_offset 8 bank_addr_in_3 0 bank_addr_in_2 0
SAVE 0110 0000 bank_id 0 bank_addr 9 hp_id 0 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 36
SAVE 0000 0010 bank_id 1 bank_addr 9 hp_id 1 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 108
SAVE 0010 0000 bank_id 2 bank_addr 0 hp_id 0 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 144
SAVE 0000 0010 bank_id 3 bank_addr 0 hp_id 1 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 216
SAVE 0010 0000 bank_id 2 bank_addr 9 hp_id 0 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 180
SAVE 0000 0010 bank_id 3 bank_addr 9 hp_id 1 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 252
SAVE 0010 0010 bank_id 4 bank_addr 0 hp_id 0 argmax 0 jump_write 4 jump_read 1 channel 4 length 9 const_en 0 const_value 0 reg_id 3 ddr_addr 288
END 0010 0010
